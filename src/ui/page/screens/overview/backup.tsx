// One backup's card.
import type { VNode } from "preact";
import type { BackupCard } from "../../../routes/overview.ts";
import { linkTo } from "../../address.ts";
import { post, useAction } from "../../api.ts";
import { Icon } from "../../components/icon.tsx";
import { JobProgress, RESULTS } from "../../components/job.tsx";
import { SizeChart } from "../../components/size_chart.tsx";
import { Badge, Banner, Problem, type Tone } from "../../components/states.tsx";
import { useShared } from "../../shared.ts";
import { dateAndTime, formatBytes, fromNow, plural } from "../../words.ts";

const PROBLEMS: Partial<Record<BackupCard["problems"][number]["kind"], [words: string, tone: Tone]>> = {
  "unreachable": ["Out of reach", "bad"],
  "damaged": ["Damaged", "bad"],
  "lost": ["Files lost", "bad"],
  "failed": ["Failed", "bad"],
  "no-snapshot": ["No backup yet", "warn"],
  "overdue": ["Overdue", "warn"],
  "mass-change": ["Mass change", "warn"],
};

const COPY_STATES = { current: "up to date", behind: "behind", failed: "failed", never: "not made yet" };

function RecentRuns({ backup: { name, runs } }: { backup: BackupCard }): VNode {
  const good = runs.filter(({ result }) => result === "success").length;
  return (
    <a class="runs" href={linkTo("jobs", { name })}>
      <small>
        {runs.length === 1
          ? `Last run: ${RESULTS[runs[0].result][0].toLowerCase()}`
          : good === runs.length
          ? `The last ${good} runs went well`
          : `${good} of the last ${runs.length} runs went well`}
      </small>
      <span>
        {runs.map(({ id, started, result, achievement }) => (
          <i
            key={id}
            class={RESULTS[result][1]}
            title={`${dateAndTime(started)}: ${RESULTS[result][0]}. ${achievement}`}
          />
        ))}
      </span>
    </a>
  );
}

export function Backup({ backup }: { backup: BackupCard }): VNode {
  const { name, host, repository, problems, lastGood, nextRun, latest, sizes, runs, isConfigured } = backup;
  const [{ jobs, refresh, canSetUp }, action] = [useShared(), useAction()];
  const job = jobs.find((job) => job.command === "archive" && job.name === name && job.state !== "failed");
  const [words, tone]: [string, Tone] = job || backup.running
    ? ["Running", "info"]
    : problems.length > 0
    ? PROBLEMS[problems[0].kind] ?? ["Needs attention", "warn"]
    : ["All right", "good"];
  const startOrCancel = (): Promise<unknown> =>
    (job ? post("jobs/cancel", { id: job.id }) : post("backup", { name })).finally(refresh);
  return (
    <article class="card stack" aria-label={name}>
      <header class="row top">
        <div class="grow">
          <h2>{name}</h2>
          <small>
            {latest ? `${latest.source} on ${host} · ${plural(backup.snapshots, "snapshot")}` : repository}
          </small>
        </div>
        <Badge tone={tone}>{words}</Badge>
      </header>
      {problems.map(({ kind, message }) => (
        <Banner
          key={message}
          tone={PROBLEMS[kind]?.[1] ?? "warn"}
          action={kind === "mass-change" && (
            <a
              class="button"
              href={linkTo("browse", { repository, snapshot: backup.massChange, since: "previous" })}
            >
              Show
            </a>
          )}
        >
          {message}
        </Banner>
      ))}
      {backup.skipped && !job && (
        <Banner tone="warn" title="The last run was skipped">{backup.skipped}</Banner>
      )}
      <dl class="facts">
        <div>
          <dt>Last good run</dt>
          <dd title={lastGood ? dateAndTime(lastGood) : undefined}>
            {lastGood ? fromNow(lastGood) : "none"}
          </dd>
        </div>
        {nextRun && (
          <div>
            <dt>Next run</dt>
            <dd title={dateAndTime(nextRun)}>{fromNow(nextRun)}</dd>
          </div>
        )}
        {latest && (
          <div>
            <dt>{plural(latest.files, "file")}</dt>
            <dd>{formatBytes(latest.bytes)}</dd>
          </div>
        )}

        {backup.monthlyCost && (
          <div>
            <dt>A month</dt>
            <dd>{backup.monthlyCost}</dd>
          </div>
        )}
        {backup.copies.map(({ location, state }) => (
          <div key={location}>
            <dt>Copy at {location}</dt>
            <dd>{COPY_STATES[state]}</dd>
          </div>
        ))}
      </dl>
      {sizes.length > 1 && <SizeChart sizes={sizes} />}
      {job ? <JobProgress job={job} /> : runs.length > 0 && <RecentRuns backup={backup} />}
      <Problem error={action.error} />
      <footer class="row wrap">
        {isConfigured && (
          <button type="button" onClick={() => action.run(startOrCancel)}>
            <Icon name={job ? "close" : "upload"} />
            {job ? "Cancel" : "Back up now"}
          </button>
        )}
        {latest && (
          <a class="button" href={linkTo("browse", { repository, snapshot: latest.id })}>
            <Icon name="folder" />Browse
          </a>
        )}
        {isConfigured && canSetUp && (
          <a
            class="button quiet"
            href={linkTo("setup", { backup: name })}
            aria-label="Settings"
            title="Settings"
          >
            <Icon name="settings" />
          </a>
        )}
      </footer>
    </article>
  );
}
