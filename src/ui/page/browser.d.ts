// The types of the browser. They take the place of some of Deno's wherever the page is checked with the rest of firn.
/// <reference lib="dom" />
/// <reference lib="dom.iterable" />
/// <reference lib="dom.asynciterable" />

interface SubtleCrypto {
  /** The browser's types lack this format, which src/format uses. */
  importKey(
    format: "raw-secret",
    key: BufferSource,
    algorithm: AlgorithmIdentifier,
    extractable: boolean,
    usages: KeyUsage[],
  ): Promise<CryptoKey>;
}
