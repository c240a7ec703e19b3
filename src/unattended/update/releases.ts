import { createHash } from "node:crypto";
import { FirnError, messageOf } from "../../base/errors.ts";
import { Http, type HttpOptions } from "../../store/net/http.ts";
import { isLoopback } from "../../store/store_options.ts";
import { concat, fromUtf8, KiB, MiB } from "../../base/buffers.ts";

const MAX_TEXT_BYTES = 64 * KiB;
const MAX_PROGRAM_BYTES = 1024 * MiB;
const MAX_REDIRECTS = 10;
const STALL_MS = 60_000;

/** The files of published releases, laid out below one URL as GitHub lays them out. */
export class Releases {
  readonly #http: Http;

  constructor(private readonly location: string, options: HttpOptions) {
    this.#http = new Http(options);
  }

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
    const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>();
    const writer = writable.getWriter();
    let size = 0;
    this.#get(new URL(url), (bytes) => {
      if ((size += bytes.length) > limit) throw new Error("it is larger than any release's");
      return writer.write(bytes);
    }).then(() => writer.close()).catch((error) => writer.abort(error));
    try {
      yield* readable;
    } catch (error) {
      throw new FirnError(
        "download-failed",
        `Cannot download ${url}: ${messageOf(error).replace(/\.$/, "")}.`,
      );
    }
  }

  /** A checksum that came over plain HTTP proves nothing, so no step of the way may use it. */
  async #get(url: URL, take: (bytes: Uint8Array) => Promise<void>): Promise<void> {
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      if (url.protocol !== "https:" && !(url.protocol === "http:" && isLoopback(url))) {
        throw new Error(`${url.protocol}//${url.host} is not an HTTPS address`);
      }
      const request = {
        method: "GET",
        url: url.href,
        headers: { "accept-encoding": "identity" },
        stallMs: STALL_MS,
      };
      const { status, headers } = await this.#http.send({ ...request, sink: () => take });
      if (status < 300) return;
      if (!headers.location) throw new Error(`the server answered ${status}`);
      url = new URL(headers.location, url);
    }
    throw new Error("it redirects without end");
  }
}
