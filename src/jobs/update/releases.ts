import { createHash } from "node:crypto";
import { FirnError, messageOf } from "../../errors.ts";
import { concat, fromUtf8, KiB, MiB } from "../../streams/buffers.ts";

const MAX_TEXT_BYTES = 64 * KiB;
const MAX_PROGRAM_BYTES = 1024 * MiB;
const MAX_REDIRECTS = 10;
const STALL_MS = 60_000;
const LOOPBACK = /^(localhost|127\.\d+\.\d+\.\d+|\[::1\])$/;

/** The files of published releases, laid out below one URL as GitHub lays them out. */
export class Releases {
  constructor(private readonly location: string, private readonly signal: AbortSignal) {}

  /** What the latest release says that it is. */
  async latestVersion(): Promise<string> {
    return (await this.#text("latest/download/VERSION")).trim();
  }

  /** Streams one file of a release, and throws at its end unless it has the published checksum. */
  async *verified(version: string, name: string): AsyncGenerator<Uint8Array> {
    const sums = await this.#text(`download/v${version}/SHA256SUMS`);
    const expected = sums.split("\n").map((line) => line.trim().split(/\s+\*?/))
      .find((fields) => fields[1] === name)?.[0].toLowerCase();
    if (!expected) throw new FirnError("no-release", `Release ${version} has no checksum for ${name}.`);
    const hash = createHash("sha256");
    for await (const bytes of this.#download(`download/v${version}/${name}`, MAX_PROGRAM_BYTES)) {
      hash.update(bytes);
      yield bytes;
    }
    if (hash.digest("hex") !== expected) {
      throw new FirnError("bad-checksum", `The download of ${name} does not match its checksum. Try again.`);
    }
  }

  async #text(path: string): Promise<string> {
    return fromUtf8(concat(await Array.fromAsync(this.#download(path, MAX_TEXT_BYTES))));
  }

  async *#download(path: string, limit: number): AsyncGenerator<Uint8Array> {
    const url = `${this.location}/${path}`;
    const stall = new AbortController();
    const watch = (): ReturnType<typeof setTimeout> =>
      setTimeout(() => stall.abort(new Error("the server stopped answering")), STALL_MS);
    let timer = watch();
    try {
      const response = await fetchSecurely(new URL(url), AbortSignal.any([this.signal, stall.signal]));
      let size = 0;
      for await (const bytes of response.body ?? []) {
        clearTimeout(timer);
        timer = watch();
        if ((size += bytes.length) > limit) throw new Error("it is larger than any release's");
        yield bytes;
      }
    } catch (error) {
      const reason = messageOf((error as Error).cause ?? error);
      throw new FirnError("download-failed", `Cannot download ${url}: ${reason}.`);
    } finally {
      clearTimeout(timer);
    }
  }
}

/** A checksum that came over plain HTTP proves nothing, so no step of the way may use it. */
async function fetchSecurely(url: URL, signal: AbortSignal): Promise<Response> {
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    if (url.protocol !== "https:" && !(url.protocol === "http:" && LOOPBACK.test(url.hostname))) {
      throw new Error(`${url.protocol}//${url.host} is not an HTTPS address`);
    }
    const response = await fetch(url, { signal, redirect: "manual" });
    if (response.ok) return response;
    await response.body?.cancel();
    const next = response.headers.get("location");
    if (!next) throw new Error(`the server answered ${response.status}`);
    url = new URL(next, url);
  }
  throw new Error("it redirects without end");
}
