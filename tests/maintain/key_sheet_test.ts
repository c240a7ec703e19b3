import assert from "node:assert/strict";
import * as fc from "fast-check";
import { newSecrets } from "../../src/format/secrets.ts";
import { importSheet } from "../../src/maintain/keys/import_sheet.ts";
import { decodeSheet, encodeSheet, sheetValues } from "../../src/format/recovery_sheet.ts";
import { addKey } from "../../src/repository/keys.ts";
import { openRepository } from "../../src/repository/open.ts";
import { MemoryStore } from "../support/memory_store.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { assertSameTree } from "../support/trees.ts";
import { DAMAGES, Workshop } from "./workshop.ts";

const SHEET = {
  secrets: await newSecrets(),
  settings: { dataTier: "cold", indexTier: "cool", region: "polandcentral" },
};
const LINES = encodeSheet(SHEET);

const none = () => Promise.resolve(undefined);
const sheetOf = ({ repository: { keys, config } }) => ({ secrets: keys.secrets, settings: config });

Deno.test("the exported sheet brings back lost keys and config, with the repository's settings", async () => {
  using box = new Sandbox({ file: "content" });
  await box.firn(["init", "--no-passphrase", "--tier", "cold", "--region", "westeurope"]);
  await box.archive();
  const config = Deno.readTextFileSync(box.path("repo/config"));
  const { stdout: sheet } = await box.firn(["key", "export", "-q"]);
  Deno.removeSync(box.path("repo/keys"), { recursive: true });
  for (const name of ["config", "backup/config"]) Deno.removeSync(box.path("repo", name));
  assert.match((await box.firn(["check"], { code: 1 })).stderr, /firn key import/);

  box.write({ "sheet.txt": `\ufeff${sheet.toUpperCase().replaceAll("\n", "\r\n")}` }, box.root);
  assert.match((await box.firn(["key", "import", "sheet.txt"], { code: 2 })).stderr, /needs a passphrase/);
  box.env.FIRN_PASSPHRASE = "chosen anew";
  const { stdout, stderr } = await box.firn(["key", "import", "sheet.txt"]);
  assert.doesNotMatch(stdout + stderr, new RegExp(sheet.match(/^1: (.{9})/m)[1], "i"));
  assert.equal(Deno.readTextFileSync(box.path("repo/config")), config);
  assertSameTree(await box.restore(), box.source);

  if (Deno.build.os === "windows") return;
  const variables = Object.entries(box.variables()).map((pair) => pair.join("="));
  const command = box.commandLine(["key", "import", "--json"]);
  const piped = shell('cat "$1" | env "${@:2}"', box.path("sheet.txt"), ...variables, ...command);
  assert.deepEqual([JSON.parse(piped).status, box.blobs("keys").length], ["unchanged", 2]);
});

Deno.test("a sheet reads the same however it was retyped", async () => {
  const text = LINES.join("\n");
  const spellings = [
    text,
    text.toUpperCase(),
    text.replaceAll(" ", ""),
    text.replaceAll(":", "."),
    text.replaceAll(":", "").replaceAll("\n", "\r"),
    text.replace(/(?<=\w) (?=\w)/g, "-"),
    text.replaceAll(" ", "\u00a0").replaceAll("\n", "\t\n\n  "),
    text.replace(/(?<=^[1-8]:.*)0/gm, "O").replace(/(?<=^[1-8]:.*)1/gm, "l"),
    `From the safe\n2 copies exist\n${LINES.toReversed().map((line) => `> ${line}`).join("\n")}\n${text}`,
  ];
  for (const spelling of spellings) assert.deepEqual(await decodeSheet(sheetValues(spelling)), SHEET);
});

Deno.test("a wrong, dropped or spare digit is refused with the number of its line", () => {
  const lines = encodeSheet({
    ...SHEET,
    secrets: { master: "0123abcd".repeat(8), privateKey: "9876fedc".repeat(8) },
  });
  const edits = fc.tuple(fc.nat(7), fc.nat(19), fc.constantFrom("", "5", "55", "x"));
  fc.assert(
    fc.property(edits, ([line, at, typed]) => {
      const digits = lines[line].slice(2).replaceAll(" ", "");
      fc.pre(digits[at] !== typed);
      const text = lines.with(line, `${line + 1}: ${digits.slice(0, at)}${typed}${digits.slice(at + 1)}`)
        .join("\n");
      assert.throws(() => sheetValues(text), {
        message: new RegExp(`^Line ${line + 1} of the recovery sheet has`),
      });
    }),
    { seed: 1 },
  );
  const swapped = lines.with(0, `1${lines[4].slice(1)}`).with(4, `5${lines[0].slice(1)}`);
  assert.throws(() => sheetValues(swapped.join("\n")), /Lines 1, 5 of/);
  assert.throws(() => sheetValues(lines.slice(0, 8).join("\n")), /Line 9 of the recovery sheet is missing/);
  assert.throws(() => sheetValues([...lines, ...LINES].join("\n")), /more than one/);
  assert.throws(() => sheetValues("shopping list"), /not a recovery sheet/);
});

Deno.test("a key with both copies deleted, cut short or flipped is named, and import mends it and the config", async () => {
  using shop = await Workshop.create();
  await shop.snapshot();
  const open = async (store) => (await openRepository({ store, cacheDirectory: shop.cache })).close();
  for (const damage of Object.values(DAMAGES)) {
    const store = new MemoryStore({ blobs: new Map(shop.store.blobs) });
    for (const name of ["config", "backup/config", ...shop.names("keys/")]) damage(store, name);
    await assert.rejects(open(store), /firn key import/);
    await importSheet(store, sheetOf(shop), none);
    await open(store);
    for (const name of ["config", "backup/config"]) {
      assert.deepEqual(store.blobs.get(name).bytes, shop.store.blobs.get(name).bytes);
    }
  }
});

Deno.test("a sheet changes nothing in another repository, an empty location or a sound repository", async () => {
  using shop = await Workshop.create();
  const refused = async (store, sheet, code) => {
    const before = new Map(store.blobs);
    await assert.rejects(importSheet(store, sheet, none), { code });
    assert.deepEqual(store.blobs, before);
  };
  await refused(new MemoryStore(), SHEET, "no-repository");
  await refused(shop.store, SHEET, "wrong-repository");
  await shop.snapshot();
  const sound = new Map(shop.store.blobs);
  await importSheet(shop.store, sheetOf(shop), none);
  assert.deepEqual(shop.store.blobs, sound);

  await addKey(shop.store, shop.repository.keys.secrets, "secret", "hot");
  await refused(shop.store, sheetOf(shop), "unwrapped-key");
  for (const name of ["config", ...shop.names("keys/")]) shop.store.blobs.delete(name);
  await refused(shop.store, SHEET, "wrong-repository");
});
