// What is known of the voxel under the crosshair, as the rows of a table.

import { digits, html } from "./drawing.js";
import { flatIndex, millimetres, valueAt, voxelOf } from "./study.js";

function valueText(study, map, index) {
  const value = valueAt(study, map, index);
  if (map.classes.length) {
    return new Map(map.classes).get(value) ?? (map.name === "status" ? "outside the mask" : "no value");
  }
  if (!Number.isFinite(value)) return "no value";
  const deviations = study.maps.find(({ name }) => name === `${map.name}_sd`);
  const deviation = deviations && valueAt(study, deviations, index);
  return `${digits(value, 4)}${Number.isFinite(deviation) ? ` ± ${digits(deviation, 3)}` : ""} ${map.units}`.trim();
}

export function readout(study, state) {
  const index = flatIndex(study.lattice, state.cell);
  const voxel = voxelOf(study.lattice, state.cell);
  const position = millimetres(study.affine, voxel).map((mm) => mm.toFixed(1));
  const regions = study.members[study.labels[index]].map((region) => study.regions[region].name);
  const isDeviation = ({ name }) => study.maps.some((other) => name === `${other.name}_sd`);
  const rows = [
    ["voxel", "Voxel (i, j, k from 0)", [...voxel].reverse().join(", ")],
    [
      "position",
      study.isOriented ? "Position (R, A, S)" : "Position, of unknown orientation",
      `${position.join(", ")} mm`,
    ],
    ["region", "Region", regions.join(", ") || "none"],
    ...study.maps.filter((map) => !isDeviation(map)).map((map) => [map.name, map.title, valueText(study, map, index)]),
  ];
  return rows.map(([name, title, text]) => {
    const isShown = [name, `${name}_sd`].includes(state.map.name);
    const cells = [html("th", { scope: "row" }, title), html("td", {}, text)];
    return html("tr", { "data-name": name, class: isShown ? "shown" : "" }, ...cells);
  });
}
