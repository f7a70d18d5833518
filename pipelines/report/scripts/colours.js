// A map's colours, and the bar or key that explains them.

import { digits, html, roundText, shape, ticksBetween } from "./drawing.js";

function ramp(anchors) {
  return Array.from({ length: 256 }, (_, level) => {
    const place = (level / 255) * (anchors.length - 1);
    const below = Math.min(Math.floor(place), anchors.length - 2);
    return anchors[below].map((from, channel) => from + (anchors[below + 1][channel] - from) * (place - below));
  });
}

// From a value to its [red, green, blue], or to nothing where there is no value.
export function colouring(study, map) {
  if (map.classes.length) {
    const colours = new Map(map.classes.map(([code], n) => [code, study.classColours[n % study.classColours.length]]));
    return (value) => colours.get(value);
  }
  const colours = ramp(new Map(study.scales).get(map.scale));
  const [low, high] = map.window;
  return (value) => colours[Math.round(255 * Math.min(Math.max((value - low) / (high - low), 0), 1))];
}

function css(colour) {
  return `rgb(${colour.map(Math.round)})`;
}

export function drawScale({ bar, key, caption }, map, colourOf) {
  const [low, high] = map.window;
  const slack = 1e-3 * (high - low);
  const isBelow = !map.classes.length && map.extremes[0] < low - slack;
  const isAbove = !map.classes.length && map.extremes[1] > high + slack;
  const beyond = [
    isBelow && `down to ${digits(map.extremes[0], 3)} ${map.units}`.trim(),
    isAbove && `up to ${digits(map.extremes[1], 3)} ${map.units}`.trim(),
  ].filter(Boolean);
  caption.replaceChildren(
    map.units ? `${map.title} (${map.units})` : map.title,
    html("small", {}, beyond.length ? `The scale saturates: values go ${beyond.join(" and ")}.` : ""),
  );
  key.replaceChildren(
    ...map.classes.map(([code, text]) => html("span", {}, html("i", { style: `color:${css(colourOf(code))}` }), text)),
  );
  bar.replaceChildren();
  bar.style.display = map.classes.length ? "none" : "";
  if (map.classes.length) return;

  const across = (value) => 40 + (300 * (value - low)) / (high - low);
  for (let n = 0; n < 100; n++) {
    const fill = css(colourOf(low + ((n + 0.5) / 100) * (high - low)));
    shape(bar, "rect", { x: 40 + 3 * n, y: 1, width: n < 99 ? 4 : 3, height: 12, fill });
  }
  if (isBelow) shape(bar, "polygon", { points: "38,1 38,13 28,7", fill: css(colourOf(low)) });
  if (isAbove) shape(bar, "polygon", { points: "342,1 342,13 352,7", fill: css(colourOf(high)) });
  const ticks = ticksBetween(low, high, 5).filter((tick) => Math.abs(across(tick) - 190) < 108);
  for (const tick of [low, ...ticks, high]) {
    const sign = (tick === low && isBelow && "≤ ") || (tick === high && isAbove && "≥ ") || "";
    shape(bar, "path", { class: "tick", d: `M${across(tick)} 13v3` });
    shape(bar, "text", { x: across(tick), y: 27 }, sign + roundText(tick));
  }
}
