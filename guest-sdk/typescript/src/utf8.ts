// QuickJS has no TextEncoder, but its URI functions speak UTF-8.
/* eslint-disable @typescript-eslint/no-deprecated */

export function encode(text: string): Uint8Array {
  return Uint8Array.from(unescape(encodeURIComponent(text)), (character) => character.charCodeAt(0));
}

export function decode(bytes: Uint8Array): string {
  return decodeURIComponent(escape(latin1(bytes)));
}

export function latin1(bytes: Uint8Array): string {
  // Each byte is an argument, and a call takes only so many.
  const step = 4096;
  let text = "";
  for (let at = 0; at < bytes.length; at += step) text += String.fromCharCode(...bytes.subarray(at, at + step));
  return text;
}
