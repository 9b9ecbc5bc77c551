/** Encodes text that comes in pieces, as a model's does, which may end in half an emoji. */
export function createEncoder(): (text: string) => Buffer {
  let half = "";
  return (piece) => {
    const text = half + piece;
    half = /[\ud800-\udbff]/.test(text.slice(-1)) ? text.slice(-1) : "";
    return Buffer.from(half ? text.slice(0, -1) : text);
  };
}
