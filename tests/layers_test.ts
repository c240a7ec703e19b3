import assert from "node:assert/strict";
import { posix } from "node:path";
import { CHECKOUT } from "./support/sandbox.ts";
import { pathsIn } from "./support/trees.ts";

/** Imports point down this list only. */
const LAYERS =
  "cli unattended api settings archive restore browse maintain local retrieval repository format store files base"
    .split(" ");

const { imports: packages } = JSON.parse(Deno.readTextFileSync(`${CHECKOUT}/deno.json`));
const modules = pathsIn(`${CHECKOUT}/src`).filter((path) => path.endsWith(".ts"))
  .map((path) => ({ path, text: Deno.readTextFileSync(`${CHECKOUT}/src/${path}`) }));

const layerOf = (path) => LAYERS.indexOf(path.split("/")[0]);

/** Static and dynamic, of values and of types. */
function importsOf(text) {
  const statement = /^(?:import|export)\s(?:[^;"]*?\sfrom\s)?"([^"]+)"|\bimport\(\s*"([^"]+)"/gm;
  return Array.from(text.matchAll(statement), (match) => match[1] ?? match[2]);
}

function wrongImports({ path, text }) {
  return importsOf(text).filter((specifier) => {
    if (!specifier.startsWith(".")) return !specifier.startsWith("node:") && !(specifier in packages);
    const target = posix.join(posix.dirname(path), specifier);
    return target !== "../deno.json" && layerOf(target) < layerOf(path);
  }).map((specifier) => `${path} imports ${specifier}`);
}

const USER_CONTACT =
  /\bconsole\.\w+\(|\b(?:Deno|process)\.(?:exit|exitCode|args|argv|stdin|stdout|stderr|addSignalListener)\b|from "commander"/g;

Deno.test("every module is in a layer", () => {
  assert.ok(modules.length > LAYERS.length);
  assert.deepEqual(modules.map(({ path }) => path).filter((path) => layerOf(path) < 0), []);
});

Deno.test("imports point down the layers, or to a built-in or a package of the import map", () => {
  const upward =
    'import type {\n  A,\n} from "../cli/a.ts";\nimport "jsr:@std/fs";\nawait import("../../tests/b.ts");';
  assert.equal(wrongImports({ path: "format/c.ts", text: upward }).length, 3);
  assert.deepEqual(modules.flatMap(wrongImports), []);
});

Deno.test("only the command line prints, reads flags or exits", () => {
  const contacts = modules.flatMap(({ path, text }) =>
    (text.match(USER_CONTACT) ?? []).map((use) => `${path}: ${use}`)
  );
  assert.ok(contacts.some((contact) => contact.startsWith("cli/")));
  assert.deepEqual(contacts.filter((contact) => !contact.startsWith("cli/")), []);
});

Deno.test("one module starts every child process", () => {
  const starters = modules.filter(({ text }) => /Deno\.Command\b|node:child_process/.test(text));
  assert.deepEqual(starters.map(({ path }) => path), ["base/child_process.ts"]);
});

Deno.test("the recovery script imports only built-ins", () => {
  const imports = importsOf(Deno.readTextFileSync(`${CHECKOUT}/scripts/recover.ts`));
  assert.deepEqual(new Set(imports.map((specifier) => specifier.split(":")[0])), new Set(["node"]));
});
