// Enough of CUDA to run a kernel on the host, one block at a time.
//
// A thread runs until it ends, or until it must wait at a shuffle or a barrier. Then it is parked
// on its own stack. Running the threads forwards and then backwards exposes most races.
#include <ucontext.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <string>
#include <type_traits>
#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static

static struct { unsigned x, y; } threadIdx, blockIdx;

namespace emulator {

enum State { READY, SHUFFLING, AT_BARRIER, ENDED };
struct Thread {
  State state;
  int partner;
  char offered[8], received[8];
  ucontext_t parked;
};

constexpr int MOST = 1024, WARP = 32;
static Thread threads[MOST];
static char stacks[MOST][1 << 16];
static ucontext_t scheduler, fresh;
static std::function<void()> body;
static int size, started, backwards;

static int nth(int k) { return backwards ? size - 1 - k : k; }

// Threads that never wait share one stack, which saves most of the switching.
static void start_threads() {
  while (started < size) {
    const int id = threadIdx.x = nth(started++);
    body();
    threads[id].state = ENDED;
  }
}

static void wait(State state) {
  Thread& self = threads[threadIdx.x];
  self.state = state;
  swapcontext(&self.parked, &scheduler);
}

static int count(State state, int first, int stop) {
  int found = 0;
  for (int id = first; id < stop; ++id) found += threads[id].state == state;
  return found;
}

// False if some threads wait for others that will never come.
static bool run_block() {
  for (started = 0; started < size;) {
    getcontext(&fresh);
    fresh.uc_stack.ss_sp = stacks[started];
    fresh.uc_stack.ss_size = sizeof stacks[0];
    fresh.uc_link = &scheduler;
    makecontext(&fresh, start_threads, 0);
    swapcontext(&scheduler, &fresh);
  }
  while (count(ENDED, 0, size) < size) {
    if (count(AT_BARRIER, 0, size) == size)
      for (int id = 0; id < size; ++id) threads[id].state = READY;
    for (int warp = 0; warp < size; warp += WARP)
      if (count(SHUFFLING, warp, warp + WARP) == WARP)
        for (int id = warp; id < warp + WARP; ++id) {
          memcpy(threads[id].received, threads[threads[id].partner].offered, 8);
          threads[id].state = READY;
        }
    if (count(READY, 0, size) == 0) return false;
    for (int k = 0; k < size; ++k)
      if (threads[nth(k)].state == READY) {
        threadIdx.x = nth(k);
        swapcontext(&scheduler, &threads[nth(k)].parked);
      }
  }
  return true;
}

template <class... Parameters, size_t... k>
int launch(void (*kernel)(Parameters...), const int* shape, void** arguments,
           std::index_sequence<k...>) {
  body = [=] { kernel(*static_cast<Parameters*>(arguments[k])...); };
  size = shape[2], backwards = shape[3];
  for (int y = 0; y < shape[1]; ++y)
    for (int x = 0; x < shape[0]; ++x) {
      blockIdx.x = backwards ? shape[0] - 1 - x : x, blockIdx.y = y;
      if (!run_block()) return 1;
    }
  return 0;
}

template <class... Parameters>
int launch(void (*kernel)(Parameters...), const int* shape, void** arguments) {
  return launch(kernel, shape, arguments, std::index_sequence_for<Parameters...>{});
}

// A parameter as NumPy spells types, such as "*f4" for a pointer to float.
template <class T>
std::string spell() {
  using Item = std::remove_pointer_t<T>;
  return std::string(std::is_pointer_v<T> ? "*" : "") +
         (std::is_floating_point_v<Item> ? "f" : std::is_signed_v<Item> ? "i" : "u") +
         std::to_string(sizeof(Item)) + " ";
}

template <class... Parameters>
const char* signature(void (*)(Parameters...)) {
  static const std::string text = (spell<Parameters>() + ...);
  return text.c_str();
}

}  // namespace emulator

static void __syncthreads() { emulator::wait(emulator::AT_BARRIER); }

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  if (mask != 0xffffffffu || distance >= emulator::WARP) __builtin_trap();  // not emulated
  emulator::Thread& self = emulator::threads[threadIdx.x];
  self.partner = threadIdx.x ^ distance;
  memcpy(self.offered, &value, sizeof value);
  emulator::wait(emulator::SHUFFLING);
  memcpy(&value, self.received, sizeof value);
  return value;
}
