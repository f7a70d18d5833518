// The viewer: its state, its controls and its keys. Until it is ready, the page shows still pictures in its place.

import { colouring, drawScale } from "./colours.js";
import { curvesAt, drawCurves } from "./curve.js";
import { html } from "./drawing.js";
import { Plane } from "./plane.js";
import { readout } from "./readout.js";
import { cellOf, readStudy, voxelOf } from "./study.js";

const TALLEST_PIXELS = 440;
const OVER_ANATOMY = 0.65;
const STEPS = {
  ArrowLeft: [-1, 0, 0],
  ArrowRight: [1, 0, 0],
  ArrowUp: [0, -1, 0],
  ArrowDown: [0, 1, 0],
  PageUp: [0, 0, -1],
  PageDown: [0, 0, 1],
};

class Viewer {
  constructor(root, study) {
    this.root = root;
    this.study = study;
    this.controls = root.querySelector("form").elements;
    this.state = {
      cell: study.start,
      map: study.maps[0],
      backdrop: study.backdrops[0],
      opacity: study.backdrops[0]?.kind === "anatomy" ? OVER_ANATOMY : 1,
      isOutlined: study.isOutlined,
      hasCrosshair: true,
      region: null,
    };
    for (const map of study.maps) map.usualWindow = map.window;
    this.addPlanes();
    this.addControls();
    this.linkRows();
    this.update({});
  }

  part(name) {
    return this.root.querySelector(`.${name}`);
  }

  addPlanes() {
    const { study } = this;
    const [right, anterior, superior] = study.axes.map(([axis]) => study.extent[axis]);
    const names = ["axial", "coronal", "sagittal", ...(study.isWholeBody ? ["maximum"] : [])];
    const width = (names.length - 1) * right + anterior;
    this.planes = names.map((name) => new Plane(study, name, width));
    this.part("planes").style.maxWidth = `${(TALLEST_PIXELS * width) / Math.max(anterior, superior)}px`;
    this.part("planes").append(...this.planes.map((plane) => plane.element));
    for (const plane of this.planes) {
      const { canvas } = plane;
      canvas.addEventListener("pointerdown", (event) => {
        canvas.setPointerCapture(event.pointerId);
        this.update({ cell: plane.cellUnder(event, this.state) });
      });
      canvas.addEventListener("pointermove", (event) => {
        if (canvas.hasPointerCapture(event.pointerId)) this.update({ cell: plane.cellUnder(event, this.state) });
      });
      // Only a plane that was clicked takes the wheel, so that the page can still be scrolled past it.
      canvas.addEventListener("wheel", (event) => {
        if (document.activeElement !== canvas || event.ctrlKey) return;
        event.preventDefault();
        this.update({ cell: plane.moved(this.state.cell, [0, 0, Math.sign(event.deltaY)]) });
      });
      canvas.addEventListener("keydown", (event) => this.onKey(event, plane));
    }
  }

  addControls() {
    const { study, controls } = this;
    const fill = (select, titles) => select.append(...titles.map((title, value) => html("option", { value }, title)));
    const titles = (items) => items.map((item) => item.title ?? item.name ?? item[0]);
    fill(controls.map, titles(study.maps));
    fill(controls.backdrop, [...titles(study.backdrops), "nothing"]);
    fill(controls.scale, titles(study.scales));
    fill(controls.region, [...titles(study.regions), "none"]);
    const typedWindow = () => this.setWindow(controls.low.valueAsNumber, controls.high.valueAsNumber);
    const actions = {
      map: ({ value }) => this.update({ map: study.maps[value] }),
      backdrop: ({ value }) => {
        // A backdrop that the map hid would seem not to have changed.
        const opacity = study.backdrops[value] && this.state.opacity === 1 ? OVER_ANATOMY : this.state.opacity;
        this.update({ backdrop: study.backdrops[value], opacity });
      },
      scale: ({ value }) => {
        this.state.map.scale = study.scales[value][0];
        this.update({});
      },
      region: ({ value }) => this.goToRegion(Number(value)),
      low: typedWindow,
      high: typedWindow,
      outlines: ({ checked }) => this.update({ isOutlined: checked }),
      crosshair: ({ checked }) => this.update({ hasCrosshair: checked }),
      voxel: ({ value }) => this.goToVoxel(value),
    };
    for (const [name, action] of Object.entries(actions)) {
      controls[name].addEventListener("change", ({ target }) => action(target));
    }
    controls.opacity.addEventListener("input", ({ target }) => this.update({ opacity: target.valueAsNumber / 100 }));
    controls.full.addEventListener("click", () => this.showAllValues());
    controls.reset.addEventListener("click", () => this.setWindow(...this.state.map.usualWindow));
  }

  linkRows() {
    for (const cell of document.querySelectorAll("[data-region]")) {
      const button = html("button", { type: "button", title: "Show this region" }, ...cell.childNodes);
      cell.append(button);
      cell.parentElement.addEventListener("click", () => {
        if (String(getSelection())) return; // the reader is copying numbers
        this.goToRegion(Number(cell.dataset.region));
        this.root.scrollIntoView({ block: "nearest" });
        this.planes[0].canvas.focus({ preventScroll: true });
      });
    }
  }

  onKey(event, plane) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { state, study } = this;
    const [low, high] = state.map.window;
    const next = (items, item, step) => items[(items.indexOf(item) + step + items.length) % items.length];
    const actions = {
      m: () => this.update({ map: next(study.maps, state.map, 1) }),
      M: () => this.update({ map: next(study.maps, state.map, -1) }),
      b: () => this.update({ backdrop: next(study.backdrops, state.backdrop, 1) }),
      o: () => this.update({ isOutlined: !state.isOutlined }),
      x: () => this.update({ hasCrosshair: !state.hasCrosshair }),
      f: () => this.showAllValues(),
      r: () => this.setWindow(...state.map.usualWindow),
      "+": () => this.setWindow(low, low + (high - low) * 1.25),
      "-": () => this.setWindow(low, low + (high - low) / 1.25),
    };
    const steps = STEPS[event.key]?.map((step) => (event.shiftKey ? 5 * step : step));
    if (steps) this.update({ cell: plane.moved(state.cell, steps) });
    else if (actions[event.key]) actions[event.key]();
    else return;
    event.preventDefault();
  }

  showAllValues() {
    const { extremes, usualWindow } = this.state.map;
    this.setWindow(Math.min(extremes[0], usualWindow[0]), extremes[1]);
  }

  setWindow(low, high) {
    const rounded = [low, high].map((end) => Number(end.toPrecision(4)));
    if (rounded[0] < rounded[1] && Number.isFinite(rounded[1] - rounded[0])) this.state.map.window = rounded;
    this.update({});
  }

  goToRegion(region) {
    const centre = this.study.regions[region]?.centre;
    this.update(centre ? { region, cell: centre } : { region: null });
  }

  goToVoxel(text) {
    const { lattice } = this.study;
    const voxel = (text.match(/-?\d+/g) ?? []).map(Number).reverse();
    if (voxel.length !== 3) return;
    this.update({ cell: cellOf(lattice, voxel).map((n, axis) => Math.min(Math.max(n, 0), lattice.shape[axis] - 1)) });
  }

  update(change) {
    const { study } = this;
    const state = Object.assign(this.state, change);
    state.colourOf = colouring(study, state.map);
    for (const plane of this.planes) plane.draw(state);
    const parts = { bar: this.part("bar"), key: this.part("legend"), caption: this.part("scale-title") };
    drawScale(parts, state.map, state.colourOf);
    this.part("readout").replaceChildren(...readout(study, state));
    if (study.curves) drawCurves(this.part("voxel-curve"), study.curves, curvesAt(study, state.cell));
    this.showControls();
  }

  showControls() {
    const { study, state, controls } = this;
    controls.map.value = study.maps.indexOf(state.map);
    controls.backdrop.value = state.backdrop ? study.backdrops.indexOf(state.backdrop) : study.backdrops.length;
    controls.scale.value = study.scales.findIndex(([name]) => name === state.map.scale);
    controls.region.value = state.region ?? study.regions.length;
    [controls.low.value, controls.high.value] = state.map.window;
    controls.opacity.value = 100 * state.opacity;
    controls.outlines.checked = state.isOutlined;
    controls.crosshair.checked = state.hasCrosshair;
    controls.voxel.value = voxelOf(study.lattice, state.cell).reverse().join(", ");
    for (const name of ["low", "high", "scale", "full", "reset"])
      controls[name].disabled = state.map.classes.length > 0;
  }
}

readStudy(document.getElementById("study").textContent).then((study) => {
  const root = document.querySelector(".viewer");
  root.querySelector("form").addEventListener("submit", (event) => event.preventDefault());
  new Viewer(root, study);
  root.hidden = false;
  document.querySelector(".without-viewer").hidden = true;
});
