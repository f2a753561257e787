// out = a (M x) + b x + c out + d z on row-major blocks, with M = diagonal + a CSR matrix.
//
// A thread holds V adjacent columns. A row belongs to a group of lanes within one warp:
// 2^column_bits across its columns, times 2^entry_bits that share out its entries.
// Long rows are first summed piece by piece. There are no atomics, so results repeat exactly.
//
// CuPy passes a Python int as long long and a float as double, and checks neither.

typedef long long i64;
constexpr int THREADS = 256;
constexpr int BATCH = 4;  // neighbours that a thread asks for before it waits for the first
// Threads on a multiprocessor. With more, too few registers are left to hold a batch of packs.
constexpr int RESIDENT = 1024;

template <class T, int V>
struct alignas(sizeof(T) * V) Pack {
  T at[V];
};

template <class T, int V>
__device__ __forceinline__ Pack<T, V> load(const T* address) {
  return *reinterpret_cast<const Pack<T, V>*>(address);
}

// Adds every stride-th of so many entries, from the first, times its row of x. A short last batch
// is masked and not looped over, so its loads overlap too and no trip count is divided out.
template <class T, int V, class Sum>
__device__ __forceinline__ void gather(Sum (&sum)[V], int first, int count, int stride,
                                       const int* __restrict__ indices, const T* __restrict__ data,
                                       const T* __restrict__ x, unsigned width) {
#pragma unroll 1
  for (int p = first; p < count; p += BATCH * stride) {
    unsigned node[BATCH] = {};
    T weight[BATCH] = {};
    Pack<T, V> neighbour[BATCH] = {};
    for (int j = 0; j < BATCH; ++j)
      if (const int q = p + j * stride; q < count) node[j] = indices[q], weight[j] = data[q];
    for (int j = 0; j < BATCH; ++j)
      if (p + j * stride < count) neighbour[j] = load<T, V>(x + (i64)node[j] * width);
    for (int j = 0; j < BATCH; ++j)
      for (int k = 0; k < V; ++k) sum[k] += Sum(weight[j]) * neighbour[j].at[k];
  }
}

// The larger magnitude, or NaN if either is.
__device__ __forceinline__ double larger(double peak, double value) {
  value = value < 0 ? -value : value;
  return value > peak || value != value ? value : peak;
}

// Adds up, or with PEAK takes the largest of, the values of a block's threads that share a lane.
// The first `lanes` threads get the results.
template <bool PEAK, int V>
__device__ __forceinline__ void combine_threads(double (&value)[V], int lanes) {
  __shared__ double values[V][THREADS];
  const int thread = threadIdx.x;
  for (int half = THREADS / 2; half >= lanes; half /= 2) {
    if (half <= thread && thread < 2 * half)
      for (int k = 0; k < V; ++k) values[k][thread] = value[k];
    __syncthreads();
    if (thread < half)
      for (int k = 0; k < V; ++k) {
        const double other = values[k][thread + half];
        value[k] = PEAK ? larger(value[k], other) : value[k] + other;
      }
  }
}

// Each block reduces its share of the rows to one row of `partial`: the sum of u·v in each column,
// of u if there is no v, or with PEAK the largest magnitude. A second launch reduces those rows.
template <class T, bool PEAK>
__global__ void __launch_bounds__(THREADS)
    reduce_rows(i64 rows, i64 width, i64 column_bits, i64 blocks, const T* __restrict__ u,
                const T* __restrict__ v, double* __restrict__ partial) {
  const int lanes = 1 << column_bits, thread = threadIdx.x;
  const i64 column = (i64)blockIdx.y * lanes + (thread & (lanes - 1));
  const i64 block = blockIdx.x, rows_at_once = THREADS >> column_bits;
  const i64 size = rows * width, stride = blocks * rows_at_once * width;
  const i64 first = (block * rows_at_once + (thread >> column_bits)) * width + column;
  double total[1] = {};
#pragma unroll 1
  for (i64 at = column < width ? first : size; at < size; at += BATCH * stride) {
    T left[BATCH] = {}, right[BATCH] = {};
    for (int j = 0; j < BATCH; ++j)
      if (const i64 q = at + j * stride; q < size) left[j] = u[q], right[j] = v ? v[q] : 1;
    for (int j = 0; j < BATCH; ++j)
      total[0] = PEAK ? larger(total[0], left[j]) : total[0] + double(left[j]) * right[j];
  }
  combine_threads<PEAK>(total, lanes);
  if (thread < lanes && column < width) partial[block * width + column] = total[0];
}

// One block for each piece of a long row. Sums are in double, which a hub's million terms need.
template <class T, int V>
__global__ void __launch_bounds__(THREADS)
    sum_pieces(i64 width, i64 column_bits, const i64* __restrict__ starts,
               const i64* __restrict__ stops, const int* __restrict__ indices,
               const T* __restrict__ data, const T* __restrict__ x, double* __restrict__ partial) {
  const int lanes = 1 << column_bits, thread = threadIdx.x;
  const i64 piece = blockIdx.x, column = ((i64)blockIdx.y * lanes + (thread & (lanes - 1))) * V;
  double sum[V] = {};
  const i64 start = starts[piece];
  if (column < width)
    gather<T, V>(sum, thread >> column_bits, stops[piece] - start, THREADS >> column_bits,
                 indices + start, data + start, x + column, width);
  combine_threads<false>(sum, lanes);
  if (thread < lanes && column < width)
    for (int k = 0; k < V; ++k) partial[piece * width + column + k] = sum[k];
}

// With no diagonal, M may be rectangular and b is ignored. A term of weight 0 is never read.
template <class T, int V>
__global__ void __launch_bounds__(THREADS, (sizeof(T) * V > 4 ? RESIDENT : 2048) / THREADS)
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

  const bool live = row < rows && column < width, writes = live && sharer == 0;
  const i64 at = row * width + column;
  i64 start = 0, stop = 0;
  if (live) start = indptr[row], stop = indptr[row + 1];

  // These come from main memory, so they are asked for first and arrive during the gather.
  Pack<T, V> own = {}, old = {}, extra = {};
  T own_weight = 0;
  if (writes && diagonal) own = load<T, V>(x + at), own_weight = diagonal[row];
  if (writes && c != 0) old = load<T, V>(out + at);
  if (writes && d != 0) extra = load<T, V>(z + at);

  T sum[V] = {};
  if (live) {
    if (stop - start <= long_row) {
      gather<T, V>(sum, sharer, stop - start, sharers, indices + start, data + start, x + column,
                   width);
    } else {
      double total[V] = {};
#pragma unroll 1
      for (i64 piece = first_piece[row] + sharer; piece < first_piece[row + 1]; piece += sharers)
        for (int k = 0; k < V; ++k) total[k] += partial[piece * width + column + k];
      for (int k = 0; k < V; ++k) sum[k] = total[k];
    }
  }
  for (int distance = lanes; distance < lanes * sharers; distance *= 2)
    for (int k = 0; k < V; ++k) sum[k] += __shfl_xor_sync(0xffffffffu, sum[k], distance);
  if (!writes) return;

  const T shift = T(a) * own_weight + T(b);
  Pack<T, V> result;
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

// The vector work of an iteration, on float64 blocks. Weights have `spread` columns: 1 or `width`.

__device__ __forceinline__ double weight_at(const double* weights, i64 spread, i64 row, i64 column) {
  return weights ? weights[row * spread + (spread > 1 ? column : 0)] : 1.0;
}

// out = a weights x + c out. An array for a or c has a number for each column, and replaces it.
__global__ void __launch_bounds__(THREADS)
    combine(i64 size, i64 width, i64 x_rows, i64 spread, const double* weights, const double* as,
            const double* cs, double a, double c, const double* x, double* out) {
  const i64 at = (i64)blockIdx.x * THREADS + threadIdx.x;
  if (at >= size) return;
  const i64 row = at / width, column = at - row * width;
  const double term = (as ? as[column] : a) * x[x_rows > 1 ? at : column] *
                      weight_at(weights, spread, row, column);
  out[at] = cs ? term + cs[column] * out[at] : c != 0 ? term + c * out[at] : term;
}

// In the next three, a thread keeps one column, and the grid's blocks share out the rows.
struct Share {
  int lanes;
  i64 column, first, stride;
  __device__ Share(i64 column_bits, i64 blocks)
      : lanes(1 << column_bits),
        column((i64)blockIdx.y * lanes + (threadIdx.x & (lanes - 1))),
        first((i64)blockIdx.x * (THREADS >> column_bits) + (threadIdx.x >> column_bits)),
        stride(blocks * (THREADS >> column_bits)) {}
};

// Each block's share of the weighted inner products. Whoever needs them adds the shares up.
__global__ void __launch_bounds__(THREADS)
    partial_dots(i64 rows, i64 width, i64 column_bits, i64 blocks, i64 spread,
                 const double* __restrict__ weights, const double* __restrict__ u,
                 const double* __restrict__ v, double* __restrict__ partial) {
  const Share own(column_bits, blocks);
  double total[1] = {};
#pragma unroll 4
  for (i64 row = own.column < width ? own.first : rows; row < rows; row += own.stride) {
    const i64 at = row * width + own.column;
    total[0] += u[at] * weight_at(weights, spread, row, own.column) * v[at];
  }
  combine_threads<false>(total, own.lanes);
  if ((int)threadIdx.x < own.lanes && own.column < width)
    partial[blockIdx.x * width + own.column] = total[0];
}

// Every block adds them in the same order, and so gets the same bits.
__device__ __forceinline__ double total_of(const double* partial, i64 blocks, i64 width,
                                           const Share& own) {
  __shared__ double totals[32];
  double total[1] = {};
  if (own.column < width)
    for (i64 block = threadIdx.x / own.lanes; block < blocks; block += THREADS / own.lanes)
      total[0] += partial[block * width + own.column];
  combine_threads<false>(total, own.lanes);
  if ((int)threadIdx.x < own.lanes) totals[threadIdx.x] = total[0];
  __syncthreads();
  return totals[threadIdx.x & (own.lanes - 1)];
}

// The two halves of a step of conjugate gradients, as `Engine.turn` and `Engine.descend` state them.
enum Record { LAST_RZ, NOISE, LONGEST_STEP, FLAT };

__global__ void __launch_bounds__(THREADS, RESIDENT / THREADS)
    turn(i64 rows, i64 width, i64 column_bits, i64 blocks, i64 spread,
         const double* __restrict__ weights, const double* __restrict__ rz,
         const double* __restrict__ record, const double* __restrict__ z, double* __restrict__ p) {
  const Share own(column_bits, blocks);
  const double now = total_of(rz, blocks, width, own);
  if (own.column >= width) return;
  const double last = record[LAST_RZ * width + own.column], beta = last > 0 ? now / last : 0;
#pragma unroll 4
  for (i64 row = own.first; row < rows; row += own.stride) {
    const i64 at = row * width + own.column;
    p[at] = weight_at(weights, spread, row, own.column) * z[at] + beta * p[at];
  }
}

__global__ void __launch_bounds__(THREADS)
    descend(i64 rows, i64 width, i64 column_bits, i64 blocks, const double* __restrict__ rz,
            const double* __restrict__ curvatures, double* record, const double* __restrict__ p,
            const double* __restrict__ Kp, double* __restrict__ y, double* __restrict__ r) {
  const Share own(column_bits, blocks);
  const double now = total_of(rz, blocks, width, own);
  const double curvature = total_of(curvatures, blocks, width, own);
  if (own.column >= width) return;
  double* const mine = record + own.column;
  const double noise = mine[NOISE * width], kept = now > noise ? now : 0;
  const double alpha = curvature > 0 ? kept / curvature : 0;
  if (own.first == 0) {
    mine[LAST_RZ * width] = kept;
    if (!(alpha <= mine[LONGEST_STEP * width])) mine[LONGEST_STEP * width] = alpha;
    if (!(curvature > 0 || now <= noise)) mine[FLAT * width] = 1;
  }
#pragma unroll 4
  for (i64 row = own.first; row < rows; row += own.stride) {
    const i64 at = row * width + own.column;
    y[at] += alpha * p[at];
    r[at] -= alpha * Kp[at];
  }
}

// The trainer's elementwise work, as `_backend/network.py` states it.

// With a `threshold` from 0 it first draws the mask, by SplitMix64 on a counter.
template <class T>
__global__ void __launch_bounds__(THREADS)
    dropout(i64 size, i64 seed, i64 threshold, double gain, unsigned char* kept,
            const T* __restrict__ values, T* __restrict__ out) {
  const i64 at = (i64)blockIdx.x * THREADS + threadIdx.x;
  if (at >= size) return;
  if (threshold >= 0) {
    unsigned long long bits = at * 0x9E3779B97F4A7C15ULL + seed;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL;
    kept[at] = (i64)(bits >> 48) >= threshold;
  }
  out[at] = T(kept[at]) * values[at] * T(gain);
}

template <class T>
__global__ void __launch_bounds__(THREADS)
    adam(i64 size, double decay, double beta1, double beta2, double eps, double rate,
         const T* __restrict__ gradient, T* __restrict__ sums, T* __restrict__ squares,
         T* __restrict__ value) {
  const i64 at = (i64)blockIdx.x * THREADS + threadIdx.x;
  if (at >= size) return;
  const T slope = T(decay) * value[at] + gradient[at];
  const T sum = sums[at] = T(beta1) * sums[at] + slope;
  const T square = squares[at] = T(beta2) * squares[at] + slope * slope;
  value[at] -= T(rate * sum / (sqrt(double(square)) + eps));
}

// One thread for each row of logits. The targets have the rows last, and `spread` rows of weights.
template <class T>
__global__ void __launch_bounds__(THREADS)
    cross_entropy(i64 rows, i64 classes, i64 spread, const float* __restrict__ targets,
                  const float* __restrict__ weights, const T* __restrict__ logits,
                  T* __restrict__ gradient, double* __restrict__ losses) {
  const i64 row = (i64)blockIdx.x * THREADS + threadIdx.x;
  if (row >= rows) return;
  const T* const own = logits + row * classes;
  double top = own[0], total = 0, loss = 0;
  for (i64 k = 1; k < classes; ++k) top = own[k] > top ? own[k] : top;
  for (i64 k = 0; k < classes; ++k) total += exp(own[k] - top);
  const double offset = log(total);
  for (i64 k = 0; k < classes; ++k) {
    const double logarithm = own[k] - top - offset, target = targets[k * rows + row];
    const double weight = weights[(spread > 1 ? k * rows : 0) + row] / double(rows);
    loss -= weight * target * logarithm;
    gradient[row * classes + k] = weight * (exp(logarithm) - target);
  }
  losses[row] = loss;
}
