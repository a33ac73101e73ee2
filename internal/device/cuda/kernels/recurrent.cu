// One step of an LSTM's or a GRU's cells, with the formulas of cpu/gen/cells.go. A thread has one unit of one sample.

#include "functions.cuh"

// The positions of the gates.
enum { lstmWrite, lstmForget, lstmCandidate, lstmRead };
enum { gruReset, gruUpdate, gruCandidate };

struct Unit {
  i64 sample, unit, length;
  // inTime is its place in [batch, time, hidden], and inGates that of its first gate in [batch, time, gates·hidden].
  i64 inTime, inGates;
};

INLINE Unit unitOf(const RecurrentArgs& a) {
  i64 sample = globalThread(), unit = divMod(sample, a.hidden), row = sample * a.steps + a.time;
  i64 length = a.lengths.address ? lesser(load<i64>(a.lengths, sample), a.steps) : a.steps;
  return {sample, unit, length, row * a.hidden.value + unit, row * a.gateCount * a.hidden.value + unit};
}

// memoryBefore is that which an LSTM's step reads. The padding carries it along.
template <class T> INLINE T memoryBefore(const RecurrentArgs& a, const Unit& u) {
  i64 before = a.time - a.direction;
  if (before < 0 || before >= a.steps) return load<T>(a.start[1], globalThread());
  return at<T>(a.memory, u.inTime - a.direction * a.hidden.value);
}

template <class T> INLINE void recurrentCell(const RecurrentArgs& a) {
  if (globalThread() >= a.count) return;
  Unit u = unitOf(a);
  bool isLSTM = a.gateCount == 4;
  T &output = at<T>(a.state[0], globalThread()), &memory = at<T>(a.memory, u.inTime);
  if (a.time >= u.length) {
    store(a.outputs, u.inTime, T(0));
    memory = isLSTM ? memoryBefore<T>(a, u) : 0;
    return;
  }
  auto gate = [&](int i) -> T& { return at<T>(a.gates, u.inGates + i * a.hidden.value); };
  auto projected = [&](int i) { return at<T>(a.projected, (u.sample * a.gateCount + i) * a.hidden.value + u.unit); };
  auto sigmoidGate = [&](int i) { return gate(i) = applySigmoid(gate(i) + projected(i)); };
  if (isLSTM) {
    T candidate = gate(lstmCandidate) = applyTanh(gate(lstmCandidate) + projected(lstmCandidate));
    memory = fused(sigmoidGate(lstmForget), memoryBefore<T>(a, u), sigmoidGate(lstmWrite) * candidate);
    output = applyTanh(memory) * sigmoidGate(lstmRead);
  } else {
    memory = projected(gruCandidate);
    T candidate = gate(gruCandidate) = applyTanh(fused(sigmoidGate(gruReset), memory, gate(gruCandidate)));
    output = fused(sigmoidGate(gruUpdate), output - candidate, candidate);
  }
  store(a.outputs, u.inTime, output);
}

// The gradient of the state first takes in what the product has passed back from the later step, if the sample had
// that step. A time that is outside the sequence does no more.
template <class T> INLINE void recurrentCellGradient(const RecurrentArgs& a) {
  if (globalThread() >= a.count) return;
  Unit u = unitOf(a);
  bool isLSTM = a.gateCount == 4;
  T& dState = at<T>(a.state[0], globalThread());
  i64 later = a.time + a.direction, before = a.time - a.direction;
  if (later >= 0 && later < u.length) dState = at<T>(a.projected, globalThread());
  if (a.time < 0 || a.time >= a.steps) return;

  auto gate = [&](int i) { return at<T>(a.gates, u.inGates + i * a.hidden.value); };
  auto dGate = [&](int i) -> T& { return at<T>(a.dGates, u.inGates + i * a.hidden.value); };
  auto dHidden = [&](int i) -> T& { return at<T>(a.dHidden, u.inGates + i * a.hidden.value); };
  T& previous = at<T>(a.previous, u.inTime);
  if (a.time >= u.length) {
    previous = 0;
    for (int i = 0; i < a.gateCount; i++) dGate(i) = dHidden(i) = 0;
    return;
  }
  if (before < 0 || before >= u.length) previous = load<T>(a.start[0], globalThread());
  else previous = load<T>(a.outputs, u.inTime - a.direction * a.hidden.value);

  T grad = dState + load<T>(a.dOutputs, u.inTime), memory = at<T>(a.memory, u.inTime);
  if (isLSTM) {
    T write = gate(lstmWrite), forget = gate(lstmForget), candidate = gate(lstmCandidate), read = gate(lstmRead);
    T squashed = applyTanh(memory);
    T dMemory = at<T>(a.state[1], globalThread()) + applyTanhGrad(grad * read, squashed);
    dGate(lstmRead) = applySigmoidGrad(grad * squashed, read);
    dGate(lstmWrite) = applySigmoidGrad(dMemory * candidate, write);
    dGate(lstmForget) = applySigmoidGrad(dMemory * memoryBefore<T>(a, u), forget);
    dGate(lstmCandidate) = applyTanhGrad(dMemory * write, candidate);
    at<T>(a.state[1], globalThread()) = dMemory * forget;
    return;
  }
  T reset = gate(gruReset), update = gate(gruUpdate), candidate = gate(gruCandidate);
  T dCandidate = dGate(gruCandidate) = applyTanhGrad(grad * (1 - update), candidate);
  dHidden(gruCandidate) = dCandidate * reset;
  dGate(gruUpdate) = dHidden(gruUpdate) = applySigmoidGrad(grad * (previous - candidate), update);
  dGate(gruReset) = dHidden(gruReset) = applySigmoidGrad(dCandidate * memory, reset);
  dState = grad * update;
}

FOR_FLOATS(recurrentCell, RecurrentArgs)
FOR_FLOATS(recurrentCellGradient, RecurrentArgs)
