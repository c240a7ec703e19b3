// A named import lets the bundler leave out the package's other hashes.
export { createXXHash3 } from "hash-wasm";
