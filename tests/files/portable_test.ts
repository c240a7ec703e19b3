import assert from "node:assert/strict";
import { PortableFileSystem } from "../../src/files/portable/portable_file_system.ts";
import { illegalWindowsName } from "../../src/files/portable/windows.ts";
import { failsWith, shellIn, testInFolder } from "./scratch.ts";

const files = new PortableFileSystem();

testInFolder(
  "a name that cannot be spelt is listed, and fails as itself rather than as missing",
  (folder) => {
    shellIn(
      folder,
      String.raw`touch $'a\xfe' $'a\xff' $'b\xfe' $'b\xff' $'b\xef\xbf\xbd'; ln -s $'\xff' link`,
    );
    const names = files.names(folder, 9);
    assert.equal(new Set(names).size, 6);
    assert.deepEqual(names.filter((name) => name.isWellFormed()).sort(), ["b\ufffd", "link"]);
    for (const name of names.filter((name) => !name.isWellFormed())) {
      failsWith("EILSEQ", () => files.find(`${folder}/${name}`));
    }
    failsWith("EILSEQ", () => files.readLink(`${folder}/link`));
  },
  Deno.build.os !== "linux",
);

testInFolder("what cannot be made or set is refused", (folder) => {
  shellIn(folder, "touch f; ln -s f link");
  failsWith("ENOTSUP", () => files.makeSpecial(`${folder}/fifo`, "fifo", 0o600));
  failsWith("ENOTSUP", () => files.metadata(`${folder}/f`).setAttribute("user.a", new Uint8Array(1)));
  failsWith("ENOTSUP", () => files.metadata(`${folder}/f`).removeAttribute("user.a"));
  failsWith("ENOTSUP", () => files.metadata(`${folder}/link`).setMtime([-1, 0]));
});

Deno.test("names that Windows refuses or takes for others are found anywhere in a path", () => {
  for (
    const name of ["a\\b", "..\\x", "a:stream", "a?", "a\n", "a.", "a ", "...", "NUL", "con.txt", "Com1 .c"]
  ) {
    assert.equal(illegalWindowsName(`C:/target/${name}`), name);
    assert.equal(illegalWindowsName(`C:/target/${name}/file`), name);
  }
  for (const path of ["C:/a b/.c", "//server/share/console", "C:/com10/null", "../a/./é"]) {
    assert.equal(illegalWindowsName(path), undefined);
  }
});
