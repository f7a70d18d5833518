// The data that viewer.py wrote into the page. Cells and voxels are [z, y, x], as in Python.

function fromBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let n = 0; n < bytes.length; n++) bytes[n] = binary.charCodeAt(n);
  return bytes;
}

async function inflate({ size, deflated }) {
  const { writable, readable } = new DecompressionStream("deflate");
  const [writer, reader, bytes] = [writable.getWriter(), readable.getReader(), new Uint8Array(size)];
  writer.write(fromBase64(deflated));
  for (let filled = 0; filled < size; ) {
    const { value } = await reader.read();
    bytes.set(value, filled);
    filled += value.length;
  }
  return bytes;
}

// Floats come as planes of their highest bytes.
async function floats({ planes }) {
  const [first, second, third] = await Promise.all(planes.map(inflate));
  const words = new Uint32Array(first.length);
  for (let n = 0; n < words.length; n++) words[n] = (first[n] << 24) | (second[n] << 16) | (third ? third[n] << 8 : 0);
  return new Float32Array(words.buffer);
}

// Each cell's place among those that are stored, or -1.
async function places(packed) {
  const inside = await inflate(packed);
  const found = new Int32Array(inside.length);
  for (let n = 0, count = 0; n < inside.length; n++) found[n] = inside[n] ? count++ : -1;
  return found;
}

export async function readStudy(text) {
  const study = JSON.parse(text);
  const unpack = async (owner, name, decode) => {
    owner[name] = await decode(owner[name]);
  };
  await Promise.all([
    unpack(study, "labels", floats),
    unpack(study, "stored", places),
    ...study.maps.filter((map) => map.values).map((map) => unpack(map, "values", floats)),
    ...study.backdrops.map((backdrop) => unpack(backdrop, "codes", inflate)),
    ...(study.curves?.models ?? []).map((model) => unpack(model, "curves", floats)),
    ...(study.curves?.blocks ?? []).flatMap((block) => [
      unpack(block, "inside", places),
      unpack(block, "measured", floats),
      unpack(block, "levels", floats),
    ]),
  ]);
  for (const map of study.maps.filter((each) => each.multipleOf)) {
    const [source, factor] = map.multipleOf;
    map.values = study.maps.find(({ name }) => name === source).values.slice();
    for (let n = 0; n < map.values.length; n++) map.values[n] *= factor;
  }
  return study;
}

export function flatIndex({ shape }, [z, y, x]) {
  return (z * shape[1] + y) * shape[2] + x;
}

export function voxelOf({ start, step }, cell) {
  return cell.map((n, axis) => start[axis] + n * step[axis]);
}

export function cellOf({ start, step }, voxel) {
  return voxel.map((n, axis) => Math.floor((n - start[axis]) / step[axis]));
}

// Where a voxel's value lies in the data of any lattice, or -1 outside it.
export function indexOf(lattice, voxel) {
  const cell = cellOf(lattice, voxel);
  return cell.every((n, axis) => n >= 0 && n < lattice.shape[axis]) ? flatIndex(lattice, cell) : -1;
}

export function millimetres(affine, [z, y, x]) {
  return affine.slice(0, 3).map((row) => row[0] * x + row[1] * y + row[2] * z + row[3]);
}

// It is undefined or NaN where the map has no value.
export function valueAt(study, map, index) {
  return map.values[study.stored[index]];
}
