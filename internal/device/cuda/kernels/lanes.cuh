// Sums by a team of a warp's lanes, in the order of the CPU's Sum and Dot: term i goes to lane i modulo their number,
// and the lanes are then folded in halves. Fewer terms than lanes take a smaller team, since the rest would add zeros.

#pragma once
#include "common.cuh"

template <class T> constexpr int mostLanes = laneBytes / sizeof(T);

// A Team has one item, such as a row. One that is past the last only keeps its warp company.
struct Team {
  i64 item;
  int lane, lanes;
  bool present;
};

// teamOf takes a number of lanes that is a power of two.
INLINE Team teamOf(i64 items, int lanes) {
  i64 item = globalThread() >> __popc(lanes - 1);
  return {item, int(threadIdx.x) & (lanes - 1), lanes, item < items};
}

// EACH_TERM gives a lane its share of the terms from first up to end.
#define EACH_TERM(i, team, first, end) _Pragma("unroll 4") for (i64 i = (first) + team.lane; i < (end); i += team.lanes)

// A Row is the elements of an array of floats from a start on. Those of an absent array are zero.
struct Row {
  Array array;
  i64 start;
};

// eachTerm returns a loop like EACH_TERM, which reads ahead. Its body takes a column, and each row's element there.
template <class T, class... Rows> INLINE auto eachTerm(Team team, i64 first, i64 end, Rows... rows) {
  return [=](auto body) {
    for (i64 col = first + team.lane; col < end; col += together * team.lanes) {
      int reach = lesser(end - col, i64(together * warpLanes));
      auto visit = [&](auto... terms) {
#pragma unroll
        for (int k = 0; k < together; k++)
          if (k * team.lanes < reach) body(col + k * team.lanes, terms.v[k]...);
      };
      visit(loadFloats<T>(rows.array, rows.start + col, team.lanes, rows.array.address ? reach : 0)...);
    }
  };
}

// teamSum gives each lane the result. A team of one lane is a plain chain.
template <class T> INLINE T teamSum(const Team& team, T x) {
  for (int half = team.lanes / 2; half > 0; half /= 2) x += shuffleXor(x, half);
  return team.lanes > 1 && team.lanes < mostLanes<T> ? x + T(0) : x;
}

// larger ignores a NaN in x.
template <class T> INLINE T larger(T best, T x) { return x > best ? x : best; }

template <class T> INLINE T teamMax(const Team& team, T x) {
  for (int half = team.lanes / 2; half > 0; half /= 2) x = larger(x, shuffleXor(x, half));
  return team.lanes > 1 ? x + T(0) : x;  // which hides the sign of a zero
}
