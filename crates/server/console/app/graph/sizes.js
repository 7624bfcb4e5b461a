// The size of a box, and the gap between two columns, in pixels.

export const WIDTH = 212;
export const HEIGHT = 64;
export const GAP = 52;
