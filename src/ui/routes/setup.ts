// Setting up repositories and backups. What a form may change is decided in src/api, not here.
import * as v from "valibot";
import {
  type BackupDraft,
  forecastDraft,
  removeBackup,
  repositoryKeys,
  saveDraft,
  startConfig,
  withDraft,
} from "../../api/edit_backup.ts";
import { exportRecoverySheet } from "../../api/key.ts";
import { readScopeLevel } from "../../api/scope.ts";
import { addRepository, CREDENTIAL_VARIABLES, testPlace, unlockWith } from "../../api/setup.ts";
import { backupNamed, type Config } from "../../settings/config/config.ts";
import { readConfigOrEmpty, type Written } from "../../settings/config/edit.ts";
import { formFields } from "../../settings/config/form.ts";
import { nextTime, parseCron, parseTimezone } from "../../settings/config/schedule.ts";
import { canonicalLocation } from "../../settings/directories.ts";
import { PASSPHRASE_KEYS } from "../../settings/table.ts";
import { TIERS } from "../../store/tariff.ts";
import { HttpError } from "../http_server.ts";
import { get, post, Text } from "../route.ts";
import type { Site } from "../site.ts";

const TIMES_SHOWN = 3;
const MAX_SCOPE_ROWS = 10_000;

/** By location: the repositories that were added through the page, until a backup in the file names them. */
const added = new WeakMap<Site, Map<string, Written>>();

const Place = { repo: Text, credentials: v.optional(v.record(v.picklist(CREDENTIAL_VARIABLES), Text)) };
const Cron = v.optional(Text);
const Schedule = v.strictObject({ archive: Cron, check: Cron, prune: Cron, timezone: v.optional(Text) });
const FormValues = v.record(Text, v.nullable(v.union([Text, v.boolean(), v.array(Text), Schedule])));
const Draft = {
  name: Text,
  isNew: v.boolean(),
  values: FormValues,
  seen: FormValues,
  scope: v.array(v.strictObject({ path: Text, include: v.boolean() })),
  /** The location of a repository that the file names, or that was just added. */
  repository: v.optional(Text),
};

function configOf({ configPath, runner }: Site): Config {
  if (configPath) return readConfigOrEmpty(configPath, runner.env);
  throw new HttpError(
    409,
    "no-config",
    "firn was started with --repo alone, so it has no config file to change.",
  );
}

/** How to reach each repository that a backup can be given, by its location. */
function repositoriesOf(site: Site, config: Config): Map<string, Written> {
  const known = new Map<string, Written>();
  for (const section of [config.defaults, ...config.backups.values()]) {
    const { repo } = section.settings;
    if (!repo) continue;
    const location = canonicalLocation(repo, site.runner.env);
    // [defaults] may name a repository, and leave its passphrase to each backup.
    if (!PASSPHRASE_KEYS.some((key) => known.get(location)?.[key])) {
      known.set(location, repositoryKeys(section));
    }
  }
  return new Map([...known, ...added.get(site) ?? []]);
}

function draftOf(
  site: Site,
  config: Config,
  input: v.InferOutput<v.ObjectSchema<typeof Draft, undefined>>,
): BackupDraft {
  if (input.repository === undefined) return { ...input, repository: undefined };
  const repository = repositoriesOf(site, config).get(input.repository);
  if (repository) return { ...input, repository };
  throw new HttpError(404, "no-location", "firn no longer knows that repository. Add it again.");
}

export const SETUP_ROUTES = {
  "setup": get({}, (site) => {
    const config = configOf(site);
    const { env } = site.runner;
    return {
      path: config.path,
      isScheduling: site.request.schedule === true,
      repositories: [...repositoriesOf(site, config).keys()],
      suggestedRepository: env.FIRN_REPO ? canonicalLocation(env.FIRN_REPO, env) : undefined,
      backups: [...config.backups.values()].map((backup) => ({
        name: backup.name,
        source: backup.settings.command
          ? "The output of a command"
          : backup.settings.path ?? backup.settings.paths?.join(", "),
        repository: site.locationOf(backup),
        schedule: backup.settings.schedule,
        groups: [...config.groups.values()].filter(({ backups, schedule }) =>
          schedule?.archive && backups.includes(backup)
        )
          .map(({ name }) => name),
      })),
    };
  }),
  "setup/form": get({ name: v.optional(Text) }, (site, { name }) => {
    const config = configOf(site);
    if (name !== undefined) backupNamed(config, name);
    return { fields: formFields(config, name, site.runner.env) };
  }),
  "setup/times": get({ cron: Text, timezone: v.optional(Text) }, (_, input) => {
    const [cron, timezone] = [parseCron(input.cron), input.timezone && parseTimezone(input.timezone)];
    let time = Date.now();
    return { times: Array.from({ length: TIMES_SHOWN }, () => time = nextTime(cron, timezone, time)) };
  }),
  "setup/test": post(
    Place,
    (site, place, { signal }) =>
      testPlace(site.context({ signal }), site.runner, { ...place, config: configOf(site) }),
  ),
  "setup/repository": post(
    { ...Place, passphrase: Text, tier: v.optional(v.picklist(TIERS)) },
    async (site, input) => {
      const config = configOf(site);
      // It goes on if the tab is closed, so that no repository is left half made.
      const { keys, sheet } = await addRepository(site.context(), site.runner, {
        ...input,
        config,
      });
      const location = canonicalLocation(keys.repo as string, site.runner.env);
      if (!startConfig(site.runner, { path: config.path, repository: keys })) {
        added.set(site, new Map(added.get(site)).set(location, keys));
      }
      return { location, sheet };
    },
  ),
  // The sheet opens the repository, so being signed in is not enough to see it again.
  "setup/sheet": post(
    { repository: Text, passphrase: Text },
    async (site, { repository, passphrase }, { signal }) => {
      const context = site.context({ signal });
      return exportRecoverySheet(
        context,
        await unlockWith(context, site.connection(repository), { passphrase }),
      );
    },
  ),
  "setup/scope": post(
    { ...Draft, path: Text, limit: v.pipe(v.number(), v.maxValue(MAX_SCOPE_ROWS)) },
    (site, { path, limit, ...input }) => {
      const config = configOf(site);
      const draft = draftOf(site, config, input);
      const request = {
        config: withDraft(site.runner, config, draft),
        name: draft.name,
        path,
        changes: draft.scope,
      };
      let note: string | undefined;
      const context = site.context({
        emit: (event) => void (note = "message" in event ? event.message : note),
      });
      const { children, state } = readScopeLevel(context, site.runner, request);
      children.sort((a, b) => Number(b.isFolder) - Number(a.isFolder));
      return { state, note, total: children.length, children: children.slice(0, limit) };
    },
  ),
  "setup/forecast": post(Draft, (site, input, { signal }) => {
    const config = configOf(site);
    const backup = config.backups.get(input.name);
    const runner = site.runnerFor(input.repository ?? (backup ? site.locationOf(backup) : ""));
    return forecastDraft(site.context({ signal }), runner, { config, draft: draftOf(site, config, input) });
  }),
  "setup/save": post(Draft, (site, input) => {
    const config = configOf(site);
    saveDraft(site.context(), site.runner, { path: config.path, draft: draftOf(site, config, input) });
    if (input.repository) added.get(site)?.delete(input.repository);
  }),
  "setup/remove": post(
    { name: Text },
    (site, { name }) => removeBackup(site.runner, { path: configOf(site).path, name }),
  ),
};
