// Complex numbers whose parts lie apart.

#pragma once
#include "common.cuh"

template <class T> struct Complex { T re, im; };

// An absent part reads as zero, and is not written.
template <class T> INLINE Complex<T> loadComplex(const Planes& from, i64 i) {
  return {from.re ? at<T>(from.re, i) : T(0), from.im ? at<T>(from.im, i) : T(0)};
}

template <class T> INLINE void storeComplex(const Planes& to, i64 i, Complex<T> z) {
  if (to.re) at<T>(to.re, i) = z.re;
  if (to.im) at<T>(to.im, i) = z.im;
}

// correlated is sum plus x times the conjugate of w.
template <class T> INLINE Complex<T> correlated(Complex<T> sum, Complex<T> x, Complex<T> w) {
  return {fused(x.im, w.im, fused(x.re, w.re, sum.re)), fused(-x.re, w.im, fused(x.im, w.re, sum.im))};
}
