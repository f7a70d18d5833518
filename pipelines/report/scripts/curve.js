// A voxel's measured and fitted curve. engine/voxel_curves.py says where they come from.

import { roundText, shape, ticksBetween } from "./drawing.js";
import { flatIndex, indexOf, valueAt, voxelOf } from "./study.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [52, 470, 22, 172];
const TAIL_WEIGHT = 5; // a hundredth in the extrapolated share counts as 5% in the points

function interpolated(times, curve, time) {
  const after = times.findIndex((each) => each >= time);
  if (after < 0) return curve[times.length - 1];
  if (after === 0 || times[after] === time) return curve[after];
  const share = (time - times[after - 1]) / (times[after] - times[after - 1]);
  return curve[after - 1] + share * (curve[after] - curve[after - 1]);
}

// Each of the model's curves has a level of 1, so any blend of two, times the voxel's level, has the voxel's level.
function blended(model, { times, weights }, measured, level, tail) {
  // Many blends pass through one or two points, so those get one whole curve, chosen by the voxel's extrapolated share.
  const isSparse = measured.filter(Number.isFinite).length <= 2;
  if (isSparse && model.tails && !Number.isFinite(tail)) return [];
  const length = model.times.length;
  const curves = Array.from({ length: model.curves.length / length }, (_, n) =>
    model.curves.subarray(n * length, (n + 1) * length),
  );
  const size = Math.hypot(...measured.map((value, n) => value * Math.sqrt(weights[n]) || 0));
  const misses = curves.map((curve, which) => [
    ...times.map(
      (time, n) => (level * interpolated(model.times, curve, time) - measured[n]) * Math.sqrt(weights[n]) || 0,
    ),
    isSparse && model.tails ? TAIL_WEIGHT * size * (model.tails[which] - tail) : 0,
  ]);
  const product = (one, other) => one.reduce((sum, value, n) => sum + value * other[n], 0);
  const squares = misses.map((miss) => product(miss, miss));
  let best = { left: Infinity };
  for (let a = 0; a < curves.length; a++) {
    for (let b = isSparse ? a : 0; b <= a; b++) {
      const shared = product(misses[a], misses[b]);
      const apart = squares[a] + squares[b] - 2 * shared;
      const share = Math.min(Math.max((squares[a] - shared) / apart || 0, 0), 1);
      const left = squares[a] - 2 * share * (squares[a] - shared) + share * share * apart;
      if (left < best.left) best = { left, a, b, share };
    }
  }
  // A voxel beyond the typical shapes would get its level from a wrong height, so the points set the height.
  const { a, b, share } = best;
  const blend = curves[a].map((value, n) => (1 - share) * value + share * curves[b][n]);
  const seen = times.map((time, n) => (Number.isFinite(measured[n]) ? interpolated(model.times, blend, time) : 0));
  const weighted = seen.map((value, n) => value * weights[n] || 0);
  const known = (values) => values.map((value) => value || 0);
  const height = product(weighted, known(measured)) / product(weighted, known(seen));
  return model.times.map((time, n) => [time, height * blend[n]]);
}

// Both as [time, value] pairs. A voxel without a value in the main map has no fitted curve.
export function curvesAt(study, cell) {
  const { curves, lattice, maps } = study;
  const [voxel, index] = [voxelOf(lattice, cell), flatIndex(lattice, cell)];
  const hasValue = Number.isFinite(valueAt(study, maps[0], index));
  const tails = maps.find(({ name }) => name === "extrapolated");
  const block = curves.blocks.find((each) => voxel[0] >= each.lattice.start[0] && voxel[0] <= each.lastSlice);
  const place = block?.inside[indexOf(block.lattice, voxel)] ?? -1;
  if (place < 0) return { measured: [], fitted: [] };
  const values = block.times.map((_, n) => block.measured[n * block.levels.length + place]);
  const [model, level] = [curves.models[block.model], block.levels[place]];
  const fitted =
    model && hasValue && Number.isFinite(level)
      ? blended(model, block, values, level, tails && valueAt(study, tails, index))
      : [];
  const known = (points) => points.filter(([, value]) => Number.isFinite(value));
  return { measured: known(block.times.map((time, n) => [time, values[n]])), fitted: known(fitted) };
}

export function drawCurves(drawing, curves, { measured, fitted }) {
  drawing.replaceChildren();
  if (!measured.length) {
    shape(drawing, "text", { x: 250, y: 100 }, "There is no curve outside the mask.");
    return;
  }
  const [times, values] = [0, 1].map((part) => [0, ...[...measured, ...fitted].map((point) => point[part])]);
  const [first, last] = [Math.min(...times), 1.03 * Math.max(...times) || 1];
  const [low, high] = [1.05 * Math.min(...values), 1.08 * Math.max(...values) || 1];
  const across = (time) => LEFT + ((RIGHT - LEFT) * (time - first)) / (last - first);
  const up = (value) => BOTTOM - ((BOTTOM - TOP) * (value - low)) / (high - low);
  for (const tick of ticksBetween(first, last, 8)) {
    shape(drawing, "path", { class: "grid", d: `M${across(tick)} ${TOP}V${BOTTOM}` });
    shape(drawing, "text", { x: across(tick), y: BOTTOM + 13 }, roundText(tick));
  }
  for (const tick of ticksBetween(low, high, 6)) {
    shape(drawing, "path", { class: "grid", d: `M${LEFT} ${up(tick)}H${RIGHT}` });
    shape(drawing, "text", { class: "y", x: LEFT - 4, y: up(tick) + 3 }, roundText(tick));
  }
  shape(drawing, "text", { x: (LEFT + RIGHT) / 2, y: BOTTOM + 28 }, curves.timeLabel);
  shape(drawing, "text", { transform: `translate(10 ${(TOP + BOTTOM) / 2})rotate(-90)` }, curves.valueLabel);
  shape(drawing, "text", { class: "y measured", x: RIGHT - 140, y: 12 }, "● measured");
  shape(
    drawing,
    "text",
    { class: "y fitted", x: RIGHT, y: 12 },
    fitted.length ? "— fitted, approximately" : "no fitted curve",
  );
  if (fitted.length) {
    const d = `M${fitted.map(([time, value]) => `${across(time)} ${up(value)}`).join("L")}`;
    shape(drawing, "path", { class: "line fitted", d, "data-points": JSON.stringify(fitted) });
  }
  for (const [time, value] of measured) {
    const point = shape(drawing, "circle", { class: "measured", cx: across(time), cy: up(value), r: 2.4 });
    shape(point, "title", {}, `${roundText(time)}: ${roundText(value)}`);
  }
}
