// A network's forward pass with the native back end's bits. Each sum runs in the order that
// native/product.rs promises, and tanh is the polynomial of native/elementary.rs. The compiler is
// told not to fuse a product and a sum, so that only `fmaf` does.
//
// A block takes ROWS rows through all layers, and keeps their activations in shared memory as
// [unit][row]. source.rs puts the definitions of the names in capitals before this text.

constexpr int LANES = 16;
// A thread that has two units reads each activation once for both.
constexpr int UNITS_PER_THREAD = WIDEST > THREADS ? 2 : 1;

// As in Rust, NaN passes through.
__device__ float clamp(float x, float bound) {
    return x < -bound ? -bound : x > bound ? bound : x;
}

template <int N>
__device__ float horner(float x, const float (&coefficients)[N]) {
    float sum = coefficients[0];
#pragma unroll
    for (int index = 1; index < N; index++) sum = fmaf(sum, x, coefficients[index]);
    return sum;
}

__device__ float activate(float x) {
    if (!IS_TANH) return x < 0.0f ? 0.0f : x;
    const float above[] = {TANH_ABOVE};
    const float below[] = {TANH_BELOW};
    x = clamp(x, TANH_BOUND);
    return clamp(x * horner(x * x, above) / horner(x * x, below), 1.0f);
}

// `weights` is [depth][width], and the biases follow it.
__device__ __forceinline__ void hidden_layer(
    const float* __restrict__ weights, int depth, int width, const float* inputs, float* outputs) {
    const float* biases = weights + depth * width;
    for (int first = threadIdx.x; first < width; first += UNITS_PER_THREAD * THREADS) {
        // A thread whose second unit does not exist computes its first one twice.
        const int units[2] = {first, first + THREADS < width ? first + THREADS : first};
        float totals[UNITS_PER_THREAD][ROWS] = {};
        for (int start = 0; start < depth; start += DEPTH) {
            float sums[UNITS_PER_THREAD][ROWS] = {};
#pragma unroll 16
            for (int k = start; k < min(depth, start + DEPTH); k++) {
                const float* given = (const float*)__builtin_assume_aligned(inputs + k * ROWS, 16);
#pragma unroll
                for (int own = 0; own < UNITS_PER_THREAD; own++) {
                    const float weight = weights[k * width + units[own]];
#pragma unroll
                    for (int row = 0; row < ROWS; row++)
                        sums[own][row] = fmaf(given[row], weight, sums[own][row]);
                }
            }
#pragma unroll
            for (int own = 0; own < UNITS_PER_THREAD; own++)
#pragma unroll
                for (int row = 0; row < ROWS; row++) totals[own][row] += sums[own][row];
        }
#pragma unroll
        for (int own = 0; own < UNITS_PER_THREAD; own++)
#pragma unroll
            for (int row = 0; row < ROWS; row++)
                outputs[units[own] * ROWS + row] = activate(totals[own][row] + biases[units[own]]);
    }
}

// As `dot_in_lanes` in native/vector.rs. One row's activations are ROWS apart.
__device__ __forceinline__ float dot_in_lanes(const float* inputs, const float* weights, int depth) {
    float sums[LANES] = {};
    const int whole = depth / LANES * LANES;
#pragma unroll 4
    for (int start = 0; start < whole; start += LANES)
#pragma unroll
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] = fmaf(inputs[(start + lane) * ROWS], weights[start + lane], sums[lane]);
#pragma unroll
    for (int half = LANES / 2; half > 0; half /= 2)
#pragma unroll
        for (int lane = 0; lane < LANES / 2; lane++)
            if (lane < half) sums[lane] += sums[lane + half];
    for (int k = whole; k < depth; k++) sums[0] = fmaf(inputs[k * ROWS], weights[k], sums[0]);
    return sums[0];
}

// Adds one chain of multiply-adds for each DEPTH terms to `total`.
__device__ __forceinline__ float add_chains(
    float total, const float* inputs, const float* weights, int depth) {
    for (int start = 0; start < depth; start += DEPTH) {
        float sum = 0.0f;
#pragma unroll 16
        for (int k = start; k < min(depth, start + DEPTH); k++)
            sum = fmaf(inputs[k * ROWS], weights[k], sum);
        total += sum;
    }
    return total;
}

// `inputs` and `outputs` are row-major, and in the host's pinned memory.
extern "C" __global__ void __launch_bounds__(THREADS) predict(
    const float* __restrict__ parameters, const float* inputs, float* outputs, int rows,
    int head_sums_in_lanes) {
    extern __shared__ __align__(16) float activations[];
    constexpr int widths[] = {INPUTS, HIDDEN};
    constexpr int layers = sizeof(widths) / sizeof(int) - 1;
    const int first_row = blockIdx.x * ROWS;
    const int own_rows = min(ROWS, rows - first_row);

    float* below = activations;
    float* above = activations + WIDEST * ROWS;
    for (int index = threadIdx.x; index < ROWS * INPUTS; index += THREADS) {
        const int row = index / INPUTS;
        below[index % INPUTS * ROWS + row] = row < own_rows ? inputs[first_row * INPUTS + index] : 0;
    }
    __syncthreads();

#pragma unroll
    for (int layer = 0; layer < layers; layer++) {
        hidden_layer(parameters, widths[layer], widths[layer + 1], below, above);
        parameters += (widths[layer] + 1) * widths[layer + 1];
        float* spent = below;
        below = above;
        above = spent;
        __syncthreads();
    }

    // The head's weights are [OUTPUTS][depth]. Its biases and then the constants follow them.
    constexpr int depth = widths[layers];
    for (int index = threadIdx.x; index < own_rows * ROW_WIDTH; index += THREADS) {
        const int column = index % ROW_WIDTH;
        float value = parameters[OUTPUTS * depth + column];
        if (column < OUTPUTS) {
            const float* given = below + index / ROW_WIDTH;
            const float* weights = parameters + column * depth;
            value = head_sums_in_lanes ? value + dot_in_lanes(given, weights, depth)
                                       : add_chains(value, given, weights, depth);
        }
        outputs[first_row * ROW_WIDTH + index] = value;
    }
}
