// The files of the page. The bundle holds them compressed. A run from source builds them as it starts.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { zstdDecompressSync } from "node:zlib";
import { MiB } from "../base/buffers.ts";
import { readChild } from "../base/child_process.ts";
import { MINUTE } from "../base/time.ts";
import type { Environment } from "../store/store_options.ts";

/** The bundle declares this. It returns `PageFiles` as JSON, in zstd and base64. */
declare const FIRN_PAGE: (() => string) | undefined;

/** By the path at which each is served. */
export type PageFiles = Record<string, { type: string; text: string }>;

export async function buildPageFiles(checkout: string, env: Environment): Promise<PageFiles> {
  const folder = join(checkout, "src/ui/page");
  const read = (...path: string[]): string => readFileSync(join(folder, ...path), "utf8");
  const script = await readChild(
    [Deno.execPath(), "bundle", "--quiet", "--platform=browser", "--minify", join(folder, "app.tsx")],
    { env, cwd: checkout, timeout: 5 * MINUTE, maxBytes: 4 * MiB },
  );
  const styles = readdirSync(join(folder, "styles")).sort().map((name) => read("styles", name));
  return {
    "/": { type: "text/html; charset=utf-8", text: read("index.html") },
    "/app.js": { type: "text/javascript; charset=utf-8", text: new TextDecoder().decode(script) },
    "/app.css": { type: "text/css; charset=utf-8", text: styles.join("\n") },
    "/icon.svg": { type: "image/svg+xml", text: read("icon.svg") },
  };
}

/** From source, `entry` is the checkout's main.ts. */
export async function loadPageFiles(
  { entry, env }: { entry?: string; env: Environment },
): Promise<PageFiles> {
  if (typeof FIRN_PAGE !== "function") return await buildPageFiles(dirname(fileURLToPath(entry!)), env);
  return JSON.parse(zstdDecompressSync(Uint8Array.fromBase64(FIRN_PAGE())).toString());
}
