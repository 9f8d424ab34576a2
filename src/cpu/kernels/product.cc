#include "cpu/kernels/product.h"

#include <algorithm>
#include <array>

#include "cpu/kernels/rows.h"

namespace recurra::cpu::RECURRA_ISA {
namespace {

// Three quarters of the registers hold sums, and the rest operands. That makes the tallest tile
// 8 rows by 3 vectors on AVX-512, 6 by 2 on AVX2, 6 by 4 on NEON and 3 by 4 on SSE2.
constexpr int kSumLines = kRegisters * 3 / 4 / kVectorsPerLine;
constexpr int kMostRows = std::min(kSumLines, 8);

// Shorter tiles are wider, up to the 8 vectors of a row that fill two pipes of latency 4.
constexpr int tile_panels(int rows) { return std::min(kSumLines / rows, 8 / kVectorsPerLine); }

// A tile's rows of `left` stay in L1 while a block of panels streams by from L2. Transposed, those
// rows take a whole line for each step of depth.
constexpr int64_t kDepthBytes = 4096;
constexpr int64_t kTransposedDepth = 192;

// Larger panels are likely to come from memory.
constexpr int64_t kMostCachedBytes = 2 << 20;

// The panels that all tiles of rows pass over before any moves on. A transposed `left` is slow to
// fetch, so it gets more panels to work on.
template <class T>
int64_t block_bytes(const Product<T>& product) {
  const Machine& machine = this_machine();
  // With a single tile nothing is used twice, and blocks only set the order of the sweep.
  if (product.rows <= kMostRows) return machine.l1_bytes / 2;
  return std::min<int64_t>(machine.l2_bytes, 1 << 20) / 16 * (product.left_stride == 1 ? 3 : 6);
}

// About 24 cycles, which is as fast as memory delivers lines to one core.
constexpr int kTermsPerPrefetch = kRegisters == 16 ? 4 : 2;

// A few rows by a run of panels.
template <class T>
struct Strip {
  const T* left[kMostRows];
  T* out[kMostRows];
  const T* addend[kMostRows];
  bool adds;
  int64_t left_stride;
  Panels<T> right;
  int64_t depth;
  PrefetchList* upcoming;
  // This strip's share of the next block, in bytes: its start, from `right`, and its step a term.
  int64_t ahead;
  int64_t pace;
};

template <class T, int Height, int Width>
RECURRA_INLINE void multiply_tile(const Strip<T>& strip, int64_t panel) {
  constexpr int kVectors = Width * kVectorsPerLine;
  const int64_t panel_stride = strip.right.panel_stride;
  const T* right = strip.right.data + panel * panel_stride;
  const auto right_vector = [&](int v) {
    return load(right + v / kVectorsPerLine * panel_stride + v % kVectorsPerLine * kLanes<T>);
  };
  Vector<T> sums[Height][kVectors] = {};
  if constexpr (Height > 1) {
    RECURRA_UNROLL
    for (int row = 0; row < Height; ++row) {
      prefetch_for_writing(strip.out[row] + panel * kLine<T>, Width * kLine<T>);
    }
  }
  int64_t k = 0;
  const auto add_term = [&]() RECURRA_INLINE_LAMBDA {
    // The shorter side waits in registers while the longer passes through one.
    if constexpr (Height >= kVectors) {
      Vector<T> held[kVectors];
      RECURRA_UNROLL
      for (int v = 0; v < kVectors; ++v) held[v] = right_vector(v);
      RECURRA_UNROLL
      for (int row = 0; row < Height; ++row) {
        const Vector<T> factor = broadcast(strip.left[row][k]);
        RECURRA_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[row][v] += factor * held[v];
      }
    } else {
      Vector<T> held[Height];
      RECURRA_UNROLL
      for (int row = 0; row < Height; ++row) held[row] = broadcast(strip.left[row][k]);
      RECURRA_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vector<T> factor = Height > 1 ? in_register(right_vector(v)) : right_vector(v);
        RECURRA_UNROLL
        for (int row = 0; row < Height; ++row) sums[row][v] += held[row] * factor;
      }
    }
    k += strip.left_stride;
    right += strip.right.depth_stride;
  };
  int64_t remaining = strip.depth;
  if (Height > 1 && strip.upcoming != nullptr) {
    const auto lines = strip.upcoming->take(remaining / kTermsPerPrefetch);
    remaining -= std::ssize(lines) * kTermsPerPrefetch;
    for (const std::byte* line : lines) {
      __builtin_prefetch(line, 0, 2);
      RECURRA_UNROLL
      for (int term = 0; term < kTermsPerPrefetch; ++term) add_term();
    }
  }
  if (2 * Height > kMostRows && strip.pace != 0) {
    const auto* ahead =
        reinterpret_cast<const std::byte*>(strip.right.from(panel).data) + strip.ahead;
    for (; remaining > 1; remaining -= 2, ahead += 2 * strip.pace) {
      RECURRA_UNROLL
      for (int line = 0; line < Width; ++line) {
        __builtin_prefetch(reinterpret_cast<const T*>(ahead) + line * panel_stride, 0, 2);
      }
      add_term();
      add_term();
    }
  }
#pragma GCC unroll 2
  for (; remaining > 0; --remaining) add_term();
  const int64_t column = panel * kLine<T>;
  if (strip.adds) {
    RECURRA_UNROLL
    for (int row = 0; row < Height; ++row) {
      RECURRA_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[row][v] += load(strip.addend[row] + column + v * kLanes<T>);
    }
  }
  RECURRA_UNROLL
  for (int row = 0; row < Height; ++row) {
    T* out = strip.out[row] + column;
    RECURRA_UNROLL
    for (int v = 0; v < kVectors; ++v) store(sums[row][v], out + v * kLanes<T>);
  }
}

template <class T, int Height, int Width = tile_panels(Height)>
[[gnu::noinline]] void multiply_strip(const Strip<T>& strip, Range panels) {
  for (; panels.size() >= Width; panels.begin += Width) {
    multiply_tile<T, Height, Width>(strip, panels.begin);
  }
  if constexpr (Width > 1) {
    if (panels.size() > 0) multiply_strip<T, Height, (Width + 1) / 2>(strip, panels);
  }
}

template <class T, size_t... Index>
constexpr auto strips_by_height(std::index_sequence<Index...>) {
  return std::array{&multiply_strip<T, Index + 1>...};
}

template <class T>
void multiply_strip(const Strip<T>& strip, int64_t height, Range panels) {
  static constexpr auto kStrips = strips_by_height<T>(std::make_index_sequence<kMostRows>());
  kStrips[height - 1](strip, panels);
}

// The last panel, when only `count` of its columns exist in `out`.
template <class T>
[[gnu::noinline]] void multiply_tail(const Strip<T>& strip, int64_t height, int64_t panel,
                                     int64_t count) {
  T sums[kMostRows][kLine<T>];
  Strip<T> tail = strip;
  tail.adds = false;
  tail.right = strip.right.from(panel);
  for (int64_t row = 0; row < height; ++row) tail.out[row] = sums[row];
  multiply_strip(tail, height, {0, 1});
  const int64_t column = panel * kLine<T>;
  for (int64_t row = 0; row < height; ++row) {
    Line<T> sum = Line<T>::at(sums[row]);
    if (strip.adds) sum = sum + Line<T>::at(strip.addend[row] + column, count);
    sum.put(strip.out[row] + column, count);
  }
}

template <class T>
RECURRA_INLINE void multiply_block(const Product<T>& product, Range panels, Range depth,
                                   int64_t next_block = 0) {
  const int64_t whole_panels = product.columns / kLine<T>;
  const bool continues = product.accumulate || depth.begin > 0;
  Strip<T> strip;
  strip.adds = continues || product.bias != nullptr;
  strip.left_stride = product.left_stride;
  strip.right = product.right;
  strip.right.data += depth.begin * product.right.depth_stride;
  strip.depth = depth.size();
  strip.upcoming = product.upcoming;
  strip.ahead = next_block * int64_t{sizeof(T)};
  strip.pace = next_block == 0 ? 0 : ceil_div(kLineBytes, ceil_div(product.rows, kMostRows));
  for (int64_t first = 0; first < product.rows;) {
    // The last two tiles share their rows evenly, as short tiles are slower: 8 is 4 + 4.
    const int64_t left_over = product.rows - first;
    const int64_t height =
        left_over <= kMostRows ? left_over : std::min<int64_t>(kMostRows, (left_over + 1) / 2);
    for (int64_t row = 0; row < height; ++row) {
      strip.left[row] = product.left[first + row] + depth.begin * product.left_stride;
      strip.out[row] = product.out[first + row];
      strip.addend[row] = continues ? strip.out[row] : product.bias;
    }
    multiply_strip(strip, height, {panels.begin, std::min(panels.end, whole_panels)});
    if (panels.end > whole_panels) {
      multiply_tail(strip, height, whole_panels, product.columns % kLine<T>);
    }
    first += height;
    strip.ahead += strip.pace * strip.depth;
  }
}

}  // namespace

template <class T>
void multiply(const Product<T>& product) {
  if (product.rows == 0 || product.columns == 0) return;
  const int64_t panels = lines_for<T>(product.columns);
  const int64_t most_depth = product.left_stride == 1 ? kDepthBytes / sizeof(T) : kTransposedDepth;
  if (product.depth <= most_depth &&
      panels * product.depth * kLineBytes <= this_machine().l1_bytes) {
    return multiply_block(product, {0, panels}, {0, product.depth});
  }
  const int64_t cuts = ceil_div(product.depth, most_depth);
  const int64_t depth = ceil_div(product.depth, cuts);

  const int64_t width = tile_panels(static_cast<int>(std::min<int64_t>(product.rows, kMostRows)));

  const int64_t block =
      width * std::max<int64_t>(block_bytes(product) / (width * depth * kLineBytes), 1);
  const int64_t blocks = ceil_div(panels, block);
  // Where panels come from memory, the first tile of rows would wait while the others left the
  // memory idle. So each tile fetches a share of the next block.
  const bool fetches_ahead = product.rows > kMostRows && product.left_stride == 1 &&
                             product.right.depth_stride == kLine<T> &&
                             panels * product.depth * kLineBytes > kMostCachedBytes;
  for (int64_t turn = 0; turn < blocks; ++turn) {
    const int64_t first = (product.backwards ? blocks - 1 - turn : turn) * block;
    for (int64_t k = 0; k < product.depth; k += depth) {
      const bool is_last_cut = k + depth >= product.depth;
      const int64_t next_block =
          is_last_cut
              ? (product.backwards ? -block : block) * product.right.panel_stride - k * kLine<T>
              : depth * kLine<T>;
      multiply_block(product, {first, std::min(first + block, panels)},
                     {k, std::min(k + depth, product.depth)},
                     fetches_ahead && !(is_last_cut && turn + 1 == blocks) ? next_block : 0);
    }
  }
}

template void multiply(const Product<float>&);
template void multiply(const Product<double>&);

}  // namespace recurra::cpu::RECURRA_ISA
