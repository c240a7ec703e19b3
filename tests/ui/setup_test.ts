import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { readConfig } from "../../src/settings/config/config.ts";
import { configured, DEFAULTS } from "../jobs/setup.ts";
import { sharedAzurite } from "../support/azurite.ts";
import { testWith } from "../support/needs.ts";
import { openPage, startUi } from "../support/page.ts";
import { Sandbox } from "../support/sandbox.ts";
import { pathsIn } from "../support/trees.ts";

const PASSPHRASE = "seven swans # at 'dawn'";
const TREE = { "letters/a.txt": "a", "letters/drafts/b.txt": "b", "<b>films/c.mov": "c", "note.txt": "d" };

const draftOf = (name, values, more = {}) => ({ name, isNew: false, values, seen: {}, scope: [], ...more });

testWith(["chromium"], "the page leads a newcomer from nothing to a first backup", async () => {
  using box = new Sandbox(TREE);
  box.env.FIRN_REPO = undefined;
  await using ui = await startUi(box);
  await using tab = await openPage(ui.address);
  const { page } = tab;
  const answers = [];
  page.on("response", (response) => answers.push(response.text().catch(() => "")));
  const press = (name) => page.getByRole("button", { name, exact: true }).click();

  await page.getByLabel("Folder for the backups").fill(box.source);
  await press("Test the connection");
  await page.getByRole("alert").waitFor();
  await page.getByLabel("Folder for the backups").fill(box.repo);
  await page.keyboard.press("Enter");
  await page.getByLabel("Passphrase", { exact: true }).fill(PASSPHRASE);
  await page.getByLabel("The same again").fill("something else");
  await press("Create the repository");
  await page.getByText("The two passphrases differ.").waitFor();
  assert.deepEqual(pathsIn(box.repo), []);
  await page.getByLabel("The same again").fill(PASSPHRASE);
  await press("Create the repository");
  const sheet = await page.locator("pre").innerText();
  await press("I have put it somewhere safe");

  await page.getByLabel("Folder to back up").fill(box.root);
  await press("Choose…");
  await press("source");
  const tick = (name) => page.getByRole("checkbox", { name, exact: true });
  await tick("<b>films").click();
  await press("Open letters");
  await tick("drafts").click();
  await page.locator(".scope label:has(:indeterminate)", { hasText: "letters" }).waitFor();
  const when = page.getByRole("group", { name: "Back up", exact: true });
  await when.getByRole("combobox").selectOption("Every week");
  await when.getByRole("combobox").nth(1).selectOption("Friday");
  await when.locator("[type=time]").fill("22:30");
  await when.getByText(/^Next: (.* 22:30( · |$)){3}/).waitFor();
  await press("Save and back up now");
  await page.waitForURL(/overview/);
  await ui.jobs();

  assert.deepEqual((await box.rows(["ls", "--name", "source"])).map(({ path }) => path), [
    "letters",
    "letters/a.txt",
    "note.txt",
  ]);
  const folder = box.path("home/.config/firn");
  const text = Deno.readTextFileSync(`${folder}/config.toml`);
  assert.match(text, /archive = "30 22 \* \* 5"/);
  assert.ok(![text, ...await Promise.all(answers)].some((answer) => answer.includes("swans")));
  for (const path of pathsIn(folder)) assert.equal(Deno.statSync(`${folder}/${path}`).mode & 0o77, 0, path);

  // The sheet is this repository's, and seeing it again takes the passphrase.
  await ui.post("setup/sheet", { repository: box.repo, passphrase: "" }, 400);
  const again = await ui.post("setup/sheet", { repository: box.repo, passphrase: PASSPHRASE });
  assert.equal(again.sheet.split("\n\n")[2], sheet.split("\n\n")[2]);
});

testWith(
  ["chromium"],
  "a backup's form shows what it inherits and what a change would do, and keeps the file",
  async () => {
    using box = configured(
      `# My backups\n${DEFAULTS}keep-last = 10 # plenty\n\n[backup.docs]\npath = "source"\ncompression = 9\nafter = ["true", "-phunter2"]\n`,
      TREE,
    );
    for (const version of [1, 2, 3]) {
      box.write({ "note.txt": `${version}` });
      await box.firn(["run", "docs"]);
    }
    box.write({ "other.txt": "x" }, box.path("elsewhere"));
    Deno.renameSync(box.source, box.path("moved"));
    await using ui = await startUi(box);
    await using tab = await openPage(`${ui.address}#/setup`);
    const { page } = tab;
    const press = (name) => page.getByRole("button", { name }).click();
    await page.getByRole("link", { name: /^docs/ }).waitFor();
    await page.getByRole("link", { name: /^docs/ }).click();
    await page.getByText("Inherits 10 from [defaults].").waitFor();
    await page.getByLabel("Keep last").fill("none");
    await press("Save");
    await page.getByText('Keep-last: "none" is not a whole number').waitFor();
    await page.getByLabel("Keep last").fill("1");
    await page.getByText("More settings").click();
    await page.getByText("Reading and storing").click();
    await page.getByText("Only in the config file").click();
    await press("Go back to 3 (the default)");
    assert.doesNotMatch(await page.content(), /hunter2/);

    await page.getByLabel("Folder to back up").fill(box.path("elsewhere"));
    await press("Save");
    await page.getByText("would forget 2 of 3 snapshots").waitFor();
    await page.getByText("seems to hold other files").waitFor();
    await page.getByRole("button", { name: "Back", exact: true }).click();
    await page.getByLabel("Folder to back up").fill(box.path("moved"));
    await press("Save");
    await page.getByText("These are the same files").waitFor();
    const meanwhile = '\n# Added by hand\n[backup.other]\npath = "elsewhere"\n';
    Deno.writeTextFileSync(box.env.FIRN_CONFIG, meanwhile, { append: true });
    await press("Save anyway");
    await page.getByRole("link", { name: /^other/ }).waitFor();
    assert.equal(
      Deno.readTextFileSync(box.env.FIRN_CONFIG),
      `# My backups\n${DEFAULTS}keep-last = 10 # plenty\n\n[backup.docs]\npath = "${box.path("moved")}"\n` +
        `after = ["true", "-phunter2"]\nkeep-last = 1\n${meanwhile}`,
    );
    assert.equal(box.blobs("snapshots").length, 3);

    // Another tree is backed up only once somebody says so.
    await page.getByRole("link", { name: /^docs/ }).click();
    await page.getByLabel("Folder to back up").fill(box.path("elsewhere"));
    await press("Another place");
    await page.getByRole("radio", { name: "S3" }).check();
    await page.keyboard.press("Escape");
    await press("Save");
    await page.getByLabel("This is what I want").check();
    await press("Save anyway");
    await page.waitForURL(/overview/);
    await ui.jobs();
    assert.equal((await ui.get("history", { limit: 1 })).runs[0].summary.files, 1);
  },
);

Deno.test("no form sets or changes a command, directly or through a file", async () => {
  const text = `${DEFAULTS}
[backup.docs]
path = "source"
keep-last = 5

[backup.dump]
command = ["echo", "token=hunter2"]
as = "dump.txt"
repo = "other"
passphrase-command = "echo hunter2"
notify = [{ url = "http://127.0.0.1:9/hunter2" }]
`;
  using box = configured(text);
  await using ui = await startUi(box);
  const refused = async (draft, status = 400) => (await ui.post("setup/save", draft, status)).error.code;
  const { fields } = await ui.get("setup/form", { name: "dump" });
  assert.doesNotMatch(JSON.stringify([fields, await ui.get("setup")]), /hunter2/);
  const keys =
    "command before after passphrase-command ssh-command env-file pass-env scope copy-to notify repo " +
    "passphrase-file no-passphrase Before x.before";
  for (const key of keys.split(" ")) {
    for (const value of [["true"], "true", null]) {
      assert.equal(await refused(draftOf("dump", { [key]: value })), "locked-setting", key);
    }
  }
  assert.equal(await refused(draftOf("dump", { path: box.source })), "bad-value");
  assert.equal(await refused(draftOf("dump", {}, { repository: box.repo })), "locked-setting");
  assert.equal(
    await refused(draftOf('a]\nbefore = ["true"]', { path: box.source }, { isNew: true })),
    "bad-value",
  );
  assert.equal(
    await refused(draftOf("docs", { "keep-last": "9" }, { seen: { "keep-last": "4" } }), 409),
    "edited-meanwhile",
  );
  for (const credentials of [{ FIRN_SSH_COMMAND: "true" }, { AWS_REGION: "a'\nFIRN_SSH_COMMAND='true" }]) {
    await ui.post("setup/repository", { repo: box.path("new"), passphrase: "p", credentials }, 400);
  }
  assert.deepEqual([Deno.readTextFileSync(box.env.FIRN_CONFIG), existsSync(box.path("secrets"))], [
    text,
    false,
  ]);

  const host = 'a"\nbefore = ["true"]';
  await ui.post("setup/save", draftOf("docs", { host }));
  const { settings } = readConfig(box.env.FIRN_CONFIG, {}).backups.get("docs");
  assert.deepEqual([settings.host, settings.before], [host, undefined]);

  await ui.post("setup/save", draftOf("docs", { host: null }, { seen: { host } }));
  await ui.post("setup/remove", { name: "dump" });
  assert.equal(
    Deno.readTextFileSync(box.env.FIRN_CONFIG).trim(),
    text.slice(0, text.indexOf("[backup.dump]")).trim(),
  );
});

Deno.test("a second place gets its own credentials and passphrase, in private files", async () => {
  using box = configured(`${DEFAULTS}[backup.docs]\npath = "source"\n`);
  const { location: repo, env } = await (await sharedAzurite()).container();
  await using ui = await startUi(box);
  const credentials = Object.fromEntries(
    Object.entries(env).filter(([name]) => name.startsWith("AZURE_STORAGE_")),
  );
  const place = { repo, credentials };
  assert.equal((await ui.post("setup/test", place)).hasTiers, true);
  const { location, sheet } = await ui.post("setup/repository", {
    ...place,
    passphrase: PASSPHRASE,
    tier: "cool",
  });
  assert.match(sheet, /recovery sheet/);
  await ui.post("setup/repository", { ...place, passphrase: "another" }, 400);
  await ui.post("setup/save", draftOf("cloud", { path: box.source }, { isNew: true, repository: location }));
  await box.firn(["run", "cloud"]);
  const text = Deno.readTextFileSync(box.env.FIRN_CONFIG);
  assert.ok([PASSPHRASE, ...Object.values(credentials)].every((secret) => !text.includes(secret)));
  assert.deepEqual(
    pathsIn(box.path("secrets")).map((path) => Deno.statSync(box.path("secrets", path)).mode & 0o777),
    [0o600, 0o600],
  );

  // A backup that moves on leaves the old place's credentials behind.
  await ui.post("setup/save", draftOf("cloud", {}, { repository: box.repo }));
  assert.doesNotMatch(Deno.readTextFileSync(box.env.FIRN_CONFIG), /env-file/);
});

Deno.test("the connection test finds out whether it may write, and leaves nothing", async () => {
  using box = new Sandbox();
  const { url: repo, sasEnv, client, env } = await (await sharedAzurite()).container({ create: true });
  await using ui = await startUi(box);
  const test = (rights, status) => {
    const { AZURE_STORAGE_SAS_TOKEN } = sasEnv(rights);
    return ui.post("setup/test", { repo, credentials: { AZURE_STORAGE_SAS_TOKEN } }, status);
  };
  for (const repo of ["backups", "~ann/backups"]) await ui.post("setup/test", { repo }, 400);
  assert.equal((await ui.post("setup/test", { repo: ` "${box.repo}" ` })).location, box.repo);
  assert.equal((await test("rl", 409)).error.code, "denied");
  assert.equal((await test("rlw")).holds, "nothing");
  assert.deepEqual(await Array.fromAsync(client.listBlobsFlat()), []);
  await box.firn(["init", "--no-passphrase"], { env });
  assert.match((await test("rl")).writeProblem, /^Cannot write/);
  assert.equal((await test("rlw")).writeProblem, undefined);
});
