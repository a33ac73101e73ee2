// Element-wise functions, one at a time and in chains. Each thread takes a quad of neighbours.

#include "functions.cuh"

template <class T> INLINE void map(const MapArgs& a) {
  i64 item = globalThread();
  if (item >= a.count) return;
  const MapAxis* axes = following<MapAxis>(a);
  i64 col = divMod(item, a.quads) * quad;
  i64 n = axes[0].size.value - col;  // the elements left in the row

  i64 offsets[mapOperands];
#pragma unroll
  for (int o = 0; o < mapOperands; o++) offsets[o] = col * axes[0].steps[o];
  for (int axis = 1; item > 0; axis++) {
    i64 index = divMod(item, axes[axis].size);
#pragma unroll
    for (int o = 0; o < mapOperands; o++) offsets[o] += index * axes[axis].steps[o];
  }

  T v[mapOperands][quad];
#pragma unroll
  for (int o = 1; o < mapOperands; o++) {
    const MapOperand& in = a.operands[o];
    if (in.data.address) {
      loadQuad(v[o], in.data, offsets[o], axes[0].steps[o], n);
    } else {
      for (int k = 0; k < quad; k++) v[o][k] = T(in.value);
    }
  }
  evaluate(a.fn, v);
  storeQuad(a.operands[0].data, offsets[0], axes[0].steps[0], n, v[0]);
}

FOR_NUMBERS(map, MapArgs)

// A chain is a list of links, which each thread goes through for its quad. What a link hands to later ones waits in a
// slot of shared memory, since registers cannot be chosen at run time.
template <class T> INLINE Quad<T>& slotOf(i64 slot) { return sharedAt<Quad<T>>(slot * threads + threadIdx.x); }

// readSource reads the first n of the elements from first on.
template <class T> INLINE void readSource(T (&x)[quad], const ChainSource& source, i64 first, i64 n) {
  if (source.slot >= 0) {
    Quad<T> held = slotOf<T>(source.slot);
    for (int k = 0; k < quad; k++) x[k] = held.v[k];
  } else if (!source.data.address) {
    for (int k = 0; k < quad; k++) x[k] = T(source.value);
  } else if (source.inQuads) {
    i64 step = source.elements.counters[0].step;
    i64 offset = source.elements.rank == 1 ? first * step : placeOf(source.elements, first).offset;
    loadQuad(x, source.data, offset, step, n);
  } else {
#pragma unroll
    for (int k = 0; k < quad; k++) x[k] = k < n ? load<T>(source.data, placeOf(source.elements, first + k).offset) : 0;
  }
}

template <class T> INLINE T rounded(T x, i64 dtype) {
  if (dtype == DType::BFloat16) return widenBFloat16(narrowBFloat16(x));
  if (dtype == DType::Float16) return widenFloat16(narrowFloat16(x));
  return dtype == DType::Bool ? T(x != 0) : x;
}

template <class T> INLINE void chain(const ChainArgs& a) {
  i64 first = globalThread() * quad, n = a.count - first;
  if (n <= 0) return;
  for (int i = 0; i < a.links; i++) {
    const ChainLink& link = following<ChainLink>(a)[i];
    T v[mapOperands][quad] = {};
#pragma unroll
    for (int o = 1; o < mapOperands; o++) {
      if (o <= link.arity) readSource(v[o], link.sources[o - 1], first, n);
    }
    evaluate(link.fn, v);
    if (link.out.address) storeQuad(link.out, first, 1, n, v[0]);
    if (link.slot < 0) continue;
    Quad<T> held;
    for (int k = 0; k < quad; k++) held.v[k] = rounded(v[0][k], link.out.dtype);
    slotOf<T>(link.slot) = held;
  }
}

FOR_FLOATS(chain, ChainArgs)
