// out = a (M x) + b x + c out + d z on row-major blocks, with M = diagonal + a CSR matrix.
//
// A thread holds V adjacent columns. A row belongs to a group of lanes within one warp:
// 2^column_bits across its columns, times 2^entry_bits that share out its entries.
// Long rows are first summed piece by piece. There are no atomics, so results repeat exactly.
//
// CuPy passes a Python int as long long and a float as double, and checks neither.

typedef long long i64;
constexpr int THREADS = 256;

template <class T, int V>
struct alignas(sizeof(T) * V) Pack {
  T at[V];
};

template <class T, int V>
__device__ __forceinline__ Pack<T, V> load(const T* address) {
  return *reinterpret_cast<const Pack<T, V>*>(address);
}

// Adds every stride-th entry of [start, stop) times its row of x.
template <class T, int V, class Sum>
__device__ __forceinline__ void gather(Sum (&sum)[V], i64 start, i64 stop, int stride,
                                       const int* __restrict__ indices, const T* __restrict__ data,
                                       const T* __restrict__ x, i64 width) {
#pragma unroll 4
  for (i64 p = start; p < stop; p += stride) {
    const Sum weight = data[p];
    const Pack<T, V> neighbour = load<T, V>(x + indices[p] * width);
    for (int k = 0; k < V; ++k) sum[k] += weight * neighbour.at[k];
  }
}

// One block for each piece of a long row. Sums are in double, which a hub's million terms need.
template <class T, int V>
__global__ void __launch_bounds__(THREADS)
    sum_pieces(i64 width, i64 column_bits, const i64* __restrict__ starts,
               const i64* __restrict__ stops, const int* __restrict__ indices,
               const T* __restrict__ data, const T* __restrict__ x, double* __restrict__ partial) {
  __shared__ double sums[V][THREADS];
  const int lanes = 1 << column_bits, thread = threadIdx.x;
  const i64 piece = blockIdx.x, column = ((i64)blockIdx.y * lanes + (thread & (lanes - 1))) * V;
  double sum[V] = {};
  if (column < width)
    gather<T, V>(sum, starts[piece] + (thread >> column_bits), stops[piece],
                 THREADS >> column_bits, indices, data, x + column, width);
  for (int k = 0; k < V; ++k) sums[k][thread] = sum[k];
  for (int half = THREADS / 2; half >= lanes; half /= 2) {
    __syncthreads();
    if (thread < half)
      for (int k = 0; k < V; ++k) sums[k][thread] += sums[k][thread + half];
  }
  if (thread < lanes && column < width)
    for (int k = 0; k < V; ++k) partial[piece * width + column + k] = sums[k][thread];
}

// With no diagonal, M may be rectangular and b is ignored. A term of weight 0 is never read.
template <class T, int V>
__global__ void __launch_bounds__(THREADS)
    step(i64 rows, i64 width, i64 column_bits, i64 entry_bits, i64 long_row,
         const i64* __restrict__ indptr, const int* __restrict__ indices,
         const T* __restrict__ data, const T* __restrict__ diagonal,
         const i64* __restrict__ first_piece, const double* __restrict__ partial,
         T* out, const T* __restrict__ x, const T* z, double a, double b, double c, double d) {
  const int lanes = 1 << column_bits, sharers = 1 << entry_bits;
  const int sharer = (threadIdx.x >> column_bits) & (sharers - 1);
  const i64 thread = (i64)blockIdx.x * THREADS + threadIdx.x;
  const i64 row = thread >> (column_bits + entry_bits);
  const i64 column = ((i64)blockIdx.y * lanes + (threadIdx.x & (lanes - 1))) * V;
  if ((thread & ~31LL) >> (column_bits + entry_bits) >= rows) return;  // only whole warps leave

  const bool live = row < rows && column < width;
  T sum[V] = {};
  if (live) {
    const i64 start = indptr[row], stop = indptr[row + 1];
    if (stop - start <= long_row) {
      gather<T, V>(sum, start + sharer, stop, sharers, indices, data, x + column, width);
    } else {
      double total[V] = {};
      for (i64 piece = first_piece[row] + sharer; piece < first_piece[row + 1]; piece += sharers)
        for (int k = 0; k < V; ++k) total[k] += partial[piece * width + column + k];
      for (int k = 0; k < V; ++k) sum[k] = total[k];
    }
  }
  for (int distance = lanes; distance < lanes * sharers; distance *= 2)
    for (int k = 0; k < V; ++k) sum[k] += __shfl_xor_sync(0xffffffffu, sum[k], distance);
  if (!live || sharer != 0) return;

  const i64 at = row * width + column;
  Pack<T, V> own = {}, old = {}, extra = {}, result;
  T shift = 0;
  if (diagonal) own = load<T, V>(x + at), shift = T(a) * diagonal[row] + T(b);
  if (c != 0) old = load<T, V>(out + at);
  if (d != 0) extra = load<T, V>(z + at);
  for (int k = 0; k < V; ++k)
    result.at[k] = T(a) * sum[k] + shift * own.at[k] + T(c) * old.at[k] + T(d) * extra.at[k];
  *reinterpret_cast<Pack<T, V>*>(out + at) = result;
}

// A locally connected layer, on arrays of shape (nodes, channels, batch). One thread for each
// output, so that a warp reads adjacent samples and shares each weight.
template <class T>
__global__ void __launch_bounds__(THREADS)
    local_product(i64 size, i64 inputs, i64 outputs, i64 batch, const i64* __restrict__ indptr,
                  const int* __restrict__ indices, const i64* __restrict__ entries,
                  const T* __restrict__ weight, const T* __restrict__ x, T* __restrict__ out) {
  const i64 at = (i64)blockIdx.x * THREADS + threadIdx.x;
  if (at >= size) return;
  const i64 sample = at % batch, o = at / batch % outputs, node = at / batch / outputs;
  T sum = 0;
  for (i64 p = indptr[node]; p < indptr[node + 1]; ++p)
    for (i64 c = 0; c < inputs; ++c)
      sum += weight[(entries[p] * inputs + c) * outputs + o] *
             x[(indices[p] * inputs + c) * batch + sample];
  out[at] = sum;
}

// Its weights' gradient. Eight lanes share out the batch for each weight.
template <class T>
__global__ void __launch_bounds__(THREADS)
    local_gradient(i64 size, i64 inputs, i64 outputs, i64 batch, const int* __restrict__ rows,
                   const int* __restrict__ indices, const T* __restrict__ x,
                   const T* __restrict__ dy, T* __restrict__ out) {
  const i64 at = ((i64)blockIdx.x * THREADS + threadIdx.x) / 8;
  const i64 o = at % outputs, c = at / outputs % inputs, p = at / outputs / inputs;
  T sum = 0;
  if (at < size)
    for (i64 sample = threadIdx.x % 8; sample < batch; sample += 8)
      sum += x[(indices[p] * inputs + c) * batch + sample] *
             dy[(rows[p] * outputs + o) * batch + sample];
  for (int distance = 1; distance < 8; distance *= 2)
    sum += __shfl_xor_sync(0xffffffffu, sum, distance);
  if (at < size && threadIdx.x % 8 == 0) out[at] = sum;
}
