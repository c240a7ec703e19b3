import type { ConfigFlags } from "../../../settings/table.ts";
import { type Define, setAction } from "../../define.ts";
import { addFlags } from "../../flags.ts";
import { checkConfig } from "./check.ts";
import { importBackups, type ImportFlags } from "./import.ts";
import { initConfig } from "../config_init.ts";
import { showBackup } from "./show.ts";
import { testWebhooks } from "./test_notify.ts";

export const define: Define = (command, session) => {
  command.description("Write, check and explain the config file, which names backups and their settings.");

  const init = command.command("init").description("answer a few questions to add backups");
  setAction<ConfigFlags>(addFlags(init, "config init"), session, [
    "firn config init",
  ], (flags) => initConfig(session, flags));

  const check = command.command("check").description("validate the file, and probe the paths that it names");
  setAction<ConfigFlags>(addFlags(check, "config check"), session, [
    "firn config check --config /etc/firn/config.toml",
  ], (flags) => checkConfig(session, flags));

  const show = command.command("show").description("print a backup's settings, and where each comes from")
    .argument("<name>", "a backup");
  setAction<ConfigFlags>(addFlags(show, "config show"), session, [
    "firn config show photos",
  ], (flags, [name]) => showBackup(session, flags, name));

  const test = command.command("test-notify").description("send a test message to each webhook")
    .argument("[names...]", "only the webhooks of these backups or groups");
  setAction<ConfigFlags>(addFlags(test, "config test-notify"), session, [
    "firn config test-notify photos",
  ], (flags, names) => testWebhooks(session, flags, names));

  const imports = command.command("import").description("add an entry for each backup in a repository");
  setAction<ImportFlags>(addFlags(imports, "config import"), session, [
    "firn config import --repo azure://acme/backups --passphrase-file ~/.firn-pass",
  ], (flags) => importBackups(session, flags));
};
