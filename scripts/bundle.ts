// deno task bundle: writes dist/firn.js, the whole program as one executable file.
//
// Every command loads that file, so it is built to start quickly. An ES module would load each `node:` module
// that any part imports; as CommonJS, a part loads them when it first runs. The clouds' packages, most of the code,
// are held as compressed text until one is required. So are the web page and the workers' code.
import { dirname, join } from "node:path";
import { constants, zstdCompressSync } from "node:zlib";
import { stop, transform } from "esbuild";
import manifest from "../deno.json" with { type: "json" };
import { buildPageFiles } from "../src/ui/page_files.ts";
import { releaseLocation } from "./build/release_location.ts";
import { BEFORE_DENO, CHECKOUT, deno, RUN_FLAGS, writeExecutable } from "./build/toolchain.ts";

export const BUNDLE = join(CHECKOUT, "dist/firn.js");

const HELD_PACKAGES = ["@azure/storage-blob", "@azure/identity", "aws-sdk"] as const;

/** Both shell and JavaScript. The flags cannot stand after `#!`, which Linux before 5.1 cuts at 127 bytes. */
const LAUNCHER = `#!/bin/sh
":" //; ${BEFORE_DENO}; exec deno run ${RUN_FLAGS.join(" ")} --ext=js "$0" "$@"`;

/** Nothing is looked up on disk, so the packages of a surrounding project cannot get in. */
const LOADER = `const loadedPackages = {};
function unpack(held) {
  return require("node:zlib").zstdDecompressSync(Uint8Array.fromBase64(held)).toString();
}
function require(name) {
  if (!(name in heldPackages)) return globalThis.process.getBuiltinModule(name);
  if (!loadedPackages[name]) {
    const module = { exports: {} };
    new Function("module", "require", unpack(heldPackages[name]()))(module, require);
    loadedPackages[name] = module.exports;
  }
  return loadedPackages[name];
}`;

/** Deno keeps several copies of a URL, so the code itself comes in the first message. */
const WORKER_URL = "data:text/javascript," + encodeURIComponent(
  `onmessage = ({ data }) => new Function("require", data)((name) => process.getBuiltinModule(name));`,
);

/**
 * The program's threads get only the code that they run. Loading the whole file would cost each 7 MiB, and after
 * `firn update` the file is another version.
 */
const WORKER = `class Worker extends globalThis.Worker {
  constructor(_entry, options) {
    super(${JSON.stringify(WORKER_URL)}, options);
    this.postMessage(unpack(heldWorker()));
  }
}`;

function commonJs(entry: string, ...flags: string[]): Promise<string> {
  return deno("bundle", "--quiet", "--format=cjs", entry, ...flags);
}

/**
 * Deno holds two copies of the file, and the binary parses all of it at each start. This shortens only spaces and
 * local names, so a stack trace still names its functions. `deno bundle --minify` also rewrites statements, and
 * drops some `using` declarations with their disposal.
 */
async function shortened(code: string): Promise<string> {
  const options = { minifyWhitespace: true, minifyIdentifiers: true };
  return inAscii((await transform(code, options).finally(stop)).code);
}

/** A plain string would be copied to the heap and the code cache, used or not. */
function packedInFunction(text: string): string {
  const packed = zstdCompressSync(text, { params: { [constants.ZSTD_c_compressionLevel]: 19 } });
  return `() => "${packed.toString("base64")}"`;
}

async function heldPackage(name: typeof HELD_PACKAGES[number]): Promise<string> {
  // The SDK tells some of its classes apart by their names.
  return `"${name}": ${packedInFunction(await commonJs(manifest.imports[name], "--minify", "--keep-names"))}`;
}

/**
 * One other character would make each thread hold all of the file at two bytes a character. The bundler escapes
 * those in strings, and leaves those in comments and regular expressions.
 */
function inAscii(code: string): string {
  return code.replace(/[\x80-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** Commander imports this module for a feature that firn does not use. To load it would take 2 ms and 0.7 MiB. */
function withoutChildProcess(code: string): string {
  const parts = code.split('require("node:child_process")');
  if (parts.length > 2) throw new Error("Use base/child_process.ts, not node:child_process.");
  return parts.join("{}");
}

export async function writeBundle(path = BUNDLE, releases = releaseLocation()): Promise<void> {
  const program = await commonJs(
    "src/cli/start.ts",
    ...HELD_PACKAGES.map((name) => `--external=${name}`),
  );
  // The bundler would leave it empty without a word.
  if (program.includes("import_meta")) throw new Error("Only main.ts may use import.meta.");
  const packages = await Promise.all(HELD_PACKAGES.map(heldPackage));
  const page = JSON.stringify(await buildPageFiles(CHECKOUT, Deno.env.toObject()));
  const worker = `"use strict";\n${await shortened(
    await commonJs("src/cli/worker.ts"),
  )}//# sourceURL=firn-worker.js`;
  await Deno.mkdir(dirname(path), { recursive: true });
  await writeExecutable(
    path,
    `${LAUNCHER}
const FIRN_RELEASE_URL = ${JSON.stringify(releases)};
const FIRN_PAGE = ${packedInFunction(page)};
const heldWorker = ${packedInFunction(worker)};
const heldPackages = { ${packages.join(", ")} };
${LOADER}
${WORKER}
const program = {};
(function (module) {
${await shortened(withoutChildProcess(program))}
})(program);
await program.exports.start(import.meta.url);
`,
  );
}

if (import.meta.main) await writeBundle();
