import assert from "node:assert/strict";
import * as fc from "fast-check";
import { readConfig } from "../../src/settings/config/config.ts";
import { replaceFile, withKeys } from "../../src/settings/config/edit.ts";
import { withChangedKeys } from "../../src/settings/config/edit_toml.ts";
import { parseToml } from "../../src/settings/config/toml.ts";
import { Sandbox } from "../support/sandbox.ts";

const change = (text, table, key, value) => withChangedKeys(text, [{ table, key, value }], "F");
const A = ["backup", "a"];

Deno.test("a key is changed in its place, added below its table's last, or removed", () => {
  const text =
    '# top\n[backup.a]  # mine\n  path = "/a" # why\n  tier="cool"\n\n# next\n[backup.b]\npath = "/b"';
  assert.equal(change(text, A, "path", "/c"), text.replace('"/a"', '"/c"'));
  assert.equal(change(text, A, "tag", ["x"]), text.replace('"cool"\n', '"cool"\n  tag = ["x"]\n'));
  assert.equal(change(text, A, "tier", undefined), text.replace('  tier="cool"\n', ""));
  assert.equal(change(text, A, "path", undefined), text.replace('path = "/a" ', ""));
  assert.equal(change(text, A, "scope", undefined), text);
  assert.equal(change(text, ["backup", "b"], "yes", true), `${text}\nyes = true`);
  assert.equal(change(text, ["backup", "c d"], "path", "/"), `${text}\n\n[backup."c d"]\npath = "/"\n`);
  assert.equal(change("", ["defaults"], "workers", 2), "[defaults]\nworkers = 2\n");
});

Deno.test("a table may be written in any of TOML's ways", () => {
  assert.equal(
    change('[backup]\na.path = "/a"\n', A, "yes", true),
    '[backup]\na.path = "/a"\na.yes = true\n',
  );
  assert.equal(
    change('[backup]\na = { path = "/a" } # c\n', A, "yes", true),
    '[backup]\na = { path = "/a", yes = true } # c\n',
  );
  const hooks =
    '[backup.a]\r\npath = "/a"\r\n[[backup.a.notify]]\r\nurl = "1"\r\n[[backup.a.notify]]\r\nurl = "2"\r\n';
  assert.equal(
    change(hooks, A, "notify", [{ url: "3" }]),
    '[backup.a]\r\npath = "/a"\r\nnotify = [{ url = "3" }]\r\n',
  );
});

Deno.test("a change that the text cannot take is refused", () => {
  assert.throws(() => change('[[backup]]\npath = "/a"\n', A, "yes", true), { code: "cannot-edit" });
  assert.throws(() => change("not toml", A, "yes", true), { code: "bad-config" });
});

Deno.test("a saved change keeps the byte-order mark, and a bad value is refused with its line", () => {
  using box = new Sandbox({ "c.toml": '\ufeff[backup.a]\r\npath = "/a"\r\n' });
  const config = readConfig(box.path("source", "c.toml"), {});
  const withTier = (value) => withKeys(config, [{ table: A, key: "tier", value }], {});
  assert.throws(() => withTier("warm"), /c.toml:3: backup.a.tier: "warm" is not one of/);
  replaceFile(config.path, withTier("cool").text);
  assert.equal(Deno.readTextFileSync(config.path), '\ufeff[backup.a]\r\npath = "/a"\r\ntier = "cool"\r\n');
});

/** Values that look like comments, headers and keys to anything but a parser. */
const WRITTEN = [
  "1",
  "true",
  '"a # b"',
  '"\\" = ["',
  "'C:\\'",
  '""',
  '"""\n[backup.a]\nk1 = ""1"""""',
  "'''\n# k2 = '''''",
  '[\n  "]", # [\n  2,\n]',
  '{ k1 = "}", k2 = [1] }',
];
const NAMES = ["a", "a.b", "my photos", "constructor"];
const KEYS = ["k1", "k2", "k-3", "k 4"];

const assignment = fc.record({
  key: fc.constantFrom(...KEYS),
  written: fc.constantFrom(...WRITTEN),
  form: fc.constantFrom("plain", "plain", "dotted", "table"),
  indent: fc.constantFrom("", "  ", "\t"),
  equals: fc.constantFrom("=", " = ", "\t=  "),
  hasComment: fc.boolean(),
});
const files = fc.record({
  tables: fc.uniqueArray(
    fc.record({
      name: fc.constantFrom(...NAMES),
      keys: fc.uniqueArray(assignment, { selector: ({ key }) => key }),
    }),
    { selector: ({ name }) => name },
  ),
  lineEnd: fc.constantFrom("\n", "\r\n", "\r"),
  isEnded: fc.boolean(),
});
const { value: values } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 2 },
    fc.oneof(fc.string({ unit: "grapheme" }), fc.constant('\n"\\#'), fc.integer(), fc.boolean()),
    fc.array(tie("value"), { maxLength: 3 }),
    fc.record({ archive: tie("value") }, { noNullPrototype: true }),
  ),
}));

/** Returns the file's statements, each with the key that it belongs to. */
function statementsFor(tables) {
  let comments = 0;
  return tables.flatMap(({ name, keys }) => [
    { text: `# note ${comments++}: [backup.'${name}']` },
    { text: `[ backup . '${name}' ]` },
    ...keys.toSorted((a, b) => (a.form === "table") - (b.form === "table")).map((each) => {
      const { key, written, form, indent, equals, hasComment } = each;
      const head =
        { plain: `"${key}"`, dotted: `'${key}'.x`, table: `[[backup."${name}"."${key}"]]\nx` }[form];
      const comment = hasComment ? ` # note ${comments++}: it's "so"` : "";
      return { name, key, text: indent + head + equals + written + comment };
    }),
    { text: "" },
  ]);
}

Deno.test("any change of one key gives that value, and keeps every other line and every comment", () => {
  const plain = (value) => JSON.parse(JSON.stringify(value));
  const target = [fc.constantFrom(...NAMES), fc.constantFrom(...KEYS), fc.option(values, { nil: undefined })];
  fc.assert(
    fc.property(files, ...target, ({ tables, lineEnd, isEnded }, name, key, value) => {
      const statements = [{ text: "# start" }, ...statementsFor(tables), { text: "# end" }];
      const withEnds = (text) => text.replaceAll("\n", lineEnd);
      const text = withEnds(statements.map(({ text }) => text).join("\n") + (isEnded ? "\n" : ""));
      const result = change(text, ["backup", name], key, value);

      const meant = new Map(Object.entries(plain(parseToml(text, "F").backup ?? {})));
      if (meant.has(name) || value !== undefined) {
        meant.set(name, plain({ ...meant.get(name), [key]: value }));
      }
      assert.deepEqual(new Map(Object.entries(plain(parseToml(result, "F").backup ?? {}))), meant);

      let from = 0;
      for (const kept of statements.filter((each) => each.name !== name || each.key !== key)) {
        from = result.indexOf(withEnds(kept.text), from);
        assert.ok(from >= 0, kept.text);
        from += withEnds(kept.text).length;
      }
      assert.deepEqual(result.match(/# note .*/g), text.match(/# note .*/g));
      assert.doesNotMatch(result.replaceAll(lineEnd, ""), /[\r\n]/);
    }),
    { seed: 20260101, numRuns: 500 },
  );
});
