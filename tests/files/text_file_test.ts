import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { decodeText, readTextFile, splitLines } from "../../src/files/text_file.ts";
import { shellIn, testInFolder } from "./scratch.ts";

Deno.test("a byte-order mark and any kind of line end give the same lines", () => {
  for (const text of ["é\n\nb", "\ufeffé\r\n\r\nb", "é\r\rb"]) {
    assert.deepEqual(splitLines(decodeText(Buffer.from(text), "f")), ["é", "", "b"]);
  }
});

Deno.test("other encodings are refused, with the way out", () => {
  for (
    const bytes of [
      Buffer.from("\ufeffab", "utf16le"),
      Buffer.from("ab", "utf16le"),
      Buffer.from("é", "latin1"),
    ]
  ) {
    assert.throws(() => decodeText(bytes, "rules"), {
      name: "UsageError",
      message: /rules.*UTF-8, not as UTF-16/,
    });
  }
});

testInFolder("a text file is read through a symlink, up to its limit", (folder) => {
  const text = "x" + "é".repeat(50_000);
  Deno.writeTextFileSync(`${folder}/f`, text);
  shellIn(folder, "ln -s f link");
  assert.equal(readTextFile(`${folder}/link`, "the scope file", 100_001), text);
  const cases = [
    [`${folder}/f`, "It is larger than 100,000 bytes. Shorten it, or check the path"],
    ["/dev/zero", "It is larger than 100,000 bytes. Shorten it, or check the path"],
    [`${folder}/none`, "No such file or directory. Check the path"],
    [folder, "Is a directory. Check the path"],
  ];
  for (const [path, reason] of cases) {
    assert.throws(() => readTextFile(path, "the scope file", 100_000), {
      name: "UsageError",
      message: `Cannot read the scope file ${path}: ${reason}.`,
    });
  }
});

testInFolder("pipes are read", (folder) => {
  Deno.writeTextFileSync(
    `${folder}/main.js`,
    `import { readTextFile } from "${new URL("../../src/files/text_file.ts", import.meta.url)}";
    console.log(Deno.args.map((path) => readTextFile(path, "it", 99)).join());`,
  );
  assert.equal(
    shellIn(folder, `printf a | '${Deno.execPath()}' run -A main.js /dev/stdin <(printf b)`),
    "a,b",
  );
});
