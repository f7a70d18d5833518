// One plane through the study, or its maximum-intensity projection, on a canvas.

import { html } from "./drawing.js";
import { flatIndex, indexOf, valueAt, voxelOf } from "./study.js";

const SIDES = ["RL", "AP", "SI"];
const ALL_PIXELS = 1700; // across the planes together, which is enough for print

export class Plane {
  constructor(study, name, totalWidth) {
    this.study = study;
    this.isProjection = name === "maximum";
    const directions = study.planes[this.isProjection ? "coronal" : name];
    [this.depth, this.across, this.down] = directions.map((direction) => {
      const [axis, rises] = study.axes[direction];
      return { axis, rises, count: study.lattice.shape[axis], mm: study.extent[axis] };
    });
    const scale = Math.min(ALL_PIXELS / totalWidth, 900 / Math.max(...study.extent));
    const [width, height] = [this.across, this.down].map(({ mm }) => Math.ceil(mm * scale));
    this.canvas = html("canvas", { width, height, tabindex: 0, "data-plane": name, "aria-label": `${name} plane` });
    const sides = study.isOriented ? [...SIDES[directions[1]]].map((side) => html("b", {}, side)) : [];
    const style = `flex:${this.across.mm}`;
    this.element = html("div", { class: "plane", style }, this.canvas, ...sides, html("span", {}, name));
    this.cells = html("canvas", { width: this.across.count, height: this.down.count });
  }

  // Between a cell's index and its place on the screen, either way. Right, anterior and superior come first there.
  static turned({ rises, count }, n) {
    return rises ? count - 1 - n : n;
  }

  cellAt(column, row, state) {
    const cell = [...state.cell];
    cell[this.across.axis] = Plane.turned(this.across, column);
    cell[this.down.axis] = Plane.turned(this.down, row);
    if (this.isProjection) {
      const deepest = this.projection(state.map)[row * this.across.count + column];
      if (deepest >= 0) cell[this.depth.axis] = deepest;
    }
    return cell;
  }

  cellUnder(event, state) {
    const box = this.canvas.getBoundingClientRect();
    const place = (share, { count }) => Math.min(Math.max(Math.floor(share * count), 0), count - 1);
    const column = place((event.clientX - box.left) / box.width, this.across);
    return this.cellAt(column, place((event.clientY - box.top) / box.height, this.down), state);
  }

  // The cell so many steps to the right, down and through this plane.
  moved(from, steps) {
    const cell = [...from];
    [this.across, this.down, this.depth].forEach(({ axis, rises, count }, n) => {
      cell[axis] = Math.min(Math.max(cell[axis] + (rises ? -steps[n] : steps[n]), 0), count - 1);
    });
    return cell;
  }

  // For each pixel, how deep the map's greatest value lies, or -1.
  projection(map) {
    if (map.deepest) return map.deepest;
    const { lattice } = this.study;
    const stride = [lattice.shape[1] * lattice.shape[2], lattice.shape[2], 1][this.depth.axis];
    map.deepest = new Int16Array(this.across.count * this.down.count).fill(-1);
    const cell = [0, 0, 0];
    for (let pixel = 0; pixel < map.deepest.length; pixel++) {
      cell[this.across.axis] = Plane.turned(this.across, pixel % this.across.count);
      cell[this.down.axis] = Plane.turned(this.down, Math.floor(pixel / this.across.count));
      let greatest = -Infinity;
      for (let depth = 0, index = flatIndex(lattice, cell); depth < this.depth.count; depth++, index += stride) {
        const value = valueAt(this.study, map, index);
        if (value > greatest) {
          greatest = value;
          map.deepest[pixel] = depth;
        }
      }
    }
    return map.deepest;
  }

  draw(state) {
    const { lattice, labels, brightest } = this.study;
    const [columns, rows] = [this.across.count, this.down.count];
    const picture = new ImageData(columns, rows);
    const seen = new Uint32Array(columns * rows);
    const backdrop = this.isProjection ? null : state.backdrop;
    for (let pixel = 0; pixel < seen.length; pixel++) {
      const cell = this.cellAt(pixel % columns, Math.floor(pixel / columns), state);
      const index = flatIndex(lattice, cell);
      const code = backdrop?.codes[indexOf(backdrop.lattice, voxelOf(lattice, cell))] ?? 0;
      const colour = state.colourOf(valueAt(this.study, state.map, index));
      const share = colour ? (backdrop ? state.opacity : 1) : 0;
      for (let channel = 0; channel < 3; channel++) {
        picture.data[4 * pixel + channel] = ((1 - share) * 255 * code) / brightest + share * (colour?.[channel] ?? 0);
      }
      picture.data[4 * pixel + 3] = 255;
      seen[pixel] = labels[index];
    }
    this.cells.getContext("2d").putImageData(picture, 0, 0);
    const pen = this.canvas.getContext("2d");
    pen.imageSmoothingEnabled = false;
    pen.drawImage(this.cells, 0, 0, this.canvas.width, this.canvas.height);
    if (!this.isProjection && state.isOutlined) this.outline(pen, seen, "#ffffffcc", 1.5);
    if (!this.isProjection && state.region !== null) {
      const inside = seen.map((label) => this.study.members[label].includes(state.region));
      this.outline(pen, inside, "#22e0ff", 3);
    }
    if (state.hasCrosshair) this.crosshair(pen, state.cell);
  }

  outline(pen, labels, colour, thickness) {
    const columns = this.across.count;
    const [width, height] = [this.canvas.width / columns, this.canvas.height / this.down.count];
    pen.beginPath();
    labels.forEach((label, pixel) => {
      const [x, y] = [(pixel % columns) * width, Math.floor(pixel / columns) * height];
      if (x > 0 && label !== labels[pixel - 1]) pen.rect(x - thickness / 2, y, thickness, height);
      if (y > 0 && label !== labels[pixel - columns]) pen.rect(x, y - thickness / 2, width, thickness);
    });
    pen.fillStyle = colour;
    pen.fill();
  }

  // It leaves a gap, so that the voxel itself shows.
  crosshair(pen, cell) {
    const { width, height } = this.canvas;
    const x = ((Plane.turned(this.across, cell[this.across.axis]) + 0.5) * width) / this.across.count;
    const y = ((Plane.turned(this.down, cell[this.down.axis]) + 0.5) * height) / this.down.count;
    const gap = Math.max(12, width / this.across.count);
    pen.strokeStyle = "#5cf28ecc";
    pen.lineWidth = 1.5;
    pen.stroke(new Path2D(`M0 ${y}H${x - gap}m${2 * gap} 0H${width}M${x} 0V${y - gap}m0 ${2 * gap}V${height}`));
  }
}
