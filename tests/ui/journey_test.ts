import assert from "node:assert/strict";
import { testWith } from "../support/needs.ts";
import { openPage, startUi } from "../support/page.ts";
import { Sandbox, shell } from "../support/sandbox.ts";

const MARKUP = "<img src=x onerror=alert(1)>.html";
const SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><script>alert(1)</script></svg>';

testWith(["chromium"], "back up, find a lost file, look at its versions and restore one", async () => {
  using box = new Sandbox({
    "letters/bank.txt": "first",
    "letters/tax.txt": "tax",
    [MARKUP]: "<script>alert(1)</script>",
    "drawing.svg": SVG,
  });
  box.write({
    "config.toml": `[backup.papers]\npath = "${box.source}"\nno-passphrase = true\ncreate = true\n`,
  }, box.path("home/.config/firn"));
  await using ui = await startUi(box);
  await using tab = await openPage(ui.address);
  const { page } = tab;
  const alerts = [];
  page.on("dialog", (dialog) => alerts.push(dialog.message()));
  const [button, link] = ["button", "link"].map((role) => (name) =>
    page.getByRole(role, { name, exact: true }).last()
  );
  const sees = (text) => page.getByText(text).first().waitFor();
  const read = (...path) => Deno.readTextFileSync(box.path(...path));

  const backUp = async (outcome) => {
    await button("Back up now").click();
    await sees(outcome);
  };
  await backUp("Last run: done");
  box.write({ "letters/bank.txt": "second" });
  await backUp("The last 2 runs went well");
  Deno.removeSync(`${box.source}/letters/bank.txt`);
  await backUp("The last 3 runs went well");
  await sees("Your backup is all right");
  assert.ok(!page.url().includes(ui.token));

  await link("Browse").click();
  await link(MARKUP).click();
  await sees("<script>alert(1)</script>");
  await page.keyboard.press("Escape");
  await link("drawing.svg").click();
  await page.waitForFunction(() => document.querySelector(".preview img")?.naturalWidth === 9);
  const opened = page.waitForEvent("download");
  await page.evaluate(() => location.assign(document.querySelector(".preview img").src));
  assert.equal((await opened).suggestedFilename(), "drawing.svg");
  await page.keyboard.press("Escape");

  await link("Changes").click();
  await sees("1 deleted");
  await page.getByLabel("Search all snapshots").fill("BANK");
  await page.keyboard.press("Enter");
  await sees("Last seen");
  await page.getByRole("link", { name: "bank.txt" }).click();
  await sees("second");
  await page.getByRole("navigation", { name: "Versions" }).getByRole("link").nth(1).click();
  await page.locator("pre", { hasText: "first" }).waitFor();
  const saved = page.waitForEvent("download");
  await button("Download").click();
  assert.equal(Deno.readTextFileSync(await (await saved).path()), "first");
  await button("Restore…").click();
  await button("Restore").click();
  await sees("1 file restored");
  assert.equal(read("source/letters/bank.txt"), "first");

  // By keyboard, into another folder, where one of the files is in the way.
  box.write({ "letters/tax.txt": "mine" }, box.path("out"));
  await link("Browse").click();
  await page.getByLabel("Select letters").focus();
  for (const key of ["Space", "ArrowDown", "ArrowDown", "Space"]) await page.keyboard.press(key);
  await sees("2 selected");
  await page.keyboard.press("Enter");
  await page.getByLabel("Another folder").check();
  await page.getByLabel("Folder on").fill("out");
  await page.keyboard.press("Enter");
  await sees("Give the folder's whole path");
  await page.getByLabel("Folder on").fill(box.path("out"));
  await page.keyboard.press("Enter");
  await sees("Left letters/tax.txt as it is");
  assert.deepEqual([read("out/letters/tax.txt"), read("out/drawing.svg")], ["mine", SVG]);

  for (const [command, result] of [["Check", "No damage found"], ["Prune", "Nothing to free yet"]]) {
    await link("Overview").click();
    await button(`${command}…`).click();
    await button(command).click();
    await sees(result);
  }

  Deno.removeSync(box.source, { recursive: true });
  Deno.mkdirSync(box.source);
  await link("Overview").click();
  await backUp("Your backup needs attention");
  await button("Force…").click();
  await button("Back up anyway").click();
  await sees("0 files");
  assert.equal(await page.getByText("Skipped").count(), 0);
  await ui.stop();
  await sees("firn does not answer");
  assert.deepEqual(alerts, []);
});

testWith(
  ["chromium"],
  "on a phone, sign in and unlock a repository that firn knows only by --repo",
  async () => {
    using box = new Sandbox({ [`${"long name ".repeat(20)}.txt`]: "text" });
    box.write({ password: "correct horse\n" }, box.root);
    await box.archive([], { env: { FIRN_PASSPHRASE: "open sesame" } });
    await using ui = await startUi(box, ["--repo", box.repo, "--password-file", "password"]);
    await using tab = await openPage(ui.address, {
      viewport: { width: 360, height: 700 },
      isMobile: true,
      hasTouch: true,
    });
    const { page } = tab;
    const enter = async (label, text, outcome) => {
      await page.getByLabel(label).fill(text);
      await page.keyboard.press("Enter");
      await page.getByText(outcome).first().waitFor();
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
    };
    await enter("Password", "wrong", "That is not the password");
    await enter("Password", "correct horse", "Enter the passphrase");
    await enter("Passphrase", "wrong", "That passphrase does not open");
    await enter("Passphrase", "open sesame", "Your backup is all right");
    await page.getByRole("link", { name: "Browse" }).first().tap();
    await enter("Filter this folder", "LONG", "long name");
    await page.getByRole("button", { name: "Sign out" }).tap();
    await page.getByLabel("Password").waitFor();
  },
);

testWith(["chromium", "root"], "on a new machine, find an old repository and restore from it", async () => {
  using box = new Sandbox({ "letter.txt": "text" });
  shell('tar cf "$1" --owner=daemon:40001 -C "$2" .', box.path("old.tar"), box.source);
  await box.firn(["import", "tar", "old.tar", "--name", "old", "--no-passphrase"]);
  await using ui = await startUi(box, [], { env: { FIRN_REPO: undefined } });
  await using tab = await openPage(ui.address);
  const { page } = tab;
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  await page.getByLabel("Folder for the backups").fill(box.repo);
  await press("Test the connection");
  await press("Use this repository");
  await page.getByRole("navigation", { name: "Main" }).getByRole("link", { name: "Browse" }).waitFor();
  await page.getByRole("main").getByRole("link", { name: "Browse" }).click();
  await page.getByRole("link", { name: /1 file/ }).press("ArrowUp");
  assert.equal(await page.locator(":focus").getAttribute("aria-expanded"), "true");
  await press("Restore folder…");
  await page.getByLabel("Folder on").fill(box.path("out"));
  await press("Restore");
  await page.getByText("user daemon is 40001 in the snapshot").waitFor();
  await page.getByLabel("The same numbers").check();
  await press("Restore");
  await page.getByText("1 file restored").waitFor();
  assert.equal(Deno.statSync(box.path("out/letter.txt")).uid, 40001);
  assert.equal(await page.getByText("Restore of old").count(), 1);
});
