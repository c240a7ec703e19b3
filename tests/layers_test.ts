import assert from "node:assert/strict";
import { posix } from "node:path";
import { CHECKOUT } from "./support/sandbox.ts";
import { pathsIn } from "./support/trees.ts";

/** Imports point down this list only. */
const LAYERS =
  "cli ui unattended api settings archive restore browse maintain local retrieval repository format store files base"
    .split(" ");

const PEERS = ["archive", "restore", "browse", "maintain"];

const { imports: packages } = JSON.parse(Deno.readTextFileSync(`${CHECKOUT}/deno.json`));
const modules = pathsIn(`${CHECKOUT}/src`).filter((path) => /\.tsx?$/.test(path))
  .map((path) => ({ path, text: Deno.readTextFileSync(`${CHECKOUT}/src/${path}`) }));

const layerOf = (path) => LAYERS.indexOf(path.split("/")[0]);

/** Static and dynamic, of values and of types. */
function importsOf(text) {
  const statement = /^(?:import|export)\s(?:[^;"]*?\sfrom\s)?"([^"]+)"|\bimport\(\s*"([^"]+)"/gm;
  return Array.from(text.matchAll(statement), (match) => match[1] ?? match[2]);
}

/** The modules that one imports, each by its path in src. */
function localImports({ path, text }) {
  return importsOf(text).filter((specifier) => specifier.startsWith("."))
    .map((specifier) => posix.join(posix.dirname(path), specifier));
}

/** Each cycle, as the paths on it. */
function cyclesIn(graph) {
  const [cycles, done] = [[], new Set()];
  const visit = (path, way) => {
    if (way.includes(path)) return cycles.push([...way.slice(way.indexOf(path)), path].join(" > "));
    if (done.has(path)) return;
    for (const next of new Set(graph.get(path))) visit(next, [...way, path]);
    done.add(path);
  };
  for (const path of graph.keys()) visit(path, []);
  return cycles;
}

function wrongImports({ path, text }) {
  return importsOf(text).filter((specifier) => {
    if (!specifier.startsWith(".")) {
      return !specifier.startsWith("node:") &&
        !Object.keys(packages).some((name) => `${specifier}/`.startsWith(`${name}/`));
    }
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

Deno.test("the folders of the jobs do not import each other", () => {
  const jobOf = (path) => PEERS.find((folder) => path.startsWith(`${folder}/`));
  const sideways = (module) =>
    localImports(module).filter((target) =>
      jobOf(module.path) && jobOf(target) && jobOf(target) !== jobOf(module.path)
    )
      .map((target) => `${module.path} imports ${target}`);
  assert.equal(sideways({ path: "archive/a.ts", text: 'import "../restore/b.ts";' }).length, 1);
  assert.deepEqual(modules.flatMap(sideways), []);
});

Deno.test("there is no import cycle, not even of types", () => {
  assert.deepEqual(cyclesIn(new Map([["a", ["b"]], ["b", ["a"]]])), ["a > b > a"]);
  assert.deepEqual(cyclesIn(new Map(modules.map((module) => [module.path, localImports(module)]))), []);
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
