// Set up: the backups of the config file, and the way from nothing to a first one.
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { goTo, linkTo, type Params } from "../../address.ts";
import { type Result, useGet } from "../../api.ts";
import { Icon } from "../../components/icon.tsx";
import { Banner, Loaded } from "../../components/states.tsx";
import { useShared } from "../../shared.ts";
import { BackupForm } from "./backup_form.tsx";
import { RepositorySteps, SheetDialog, Steps } from "./repository.tsx";
import { describeSchedule, SchedulerNotice } from "./schedule.tsx";

type Setup = Result<"setup">;

/** A newcomer goes through the steps of a repository, and then on to the form of a backup. */
function FirstBackup({ setup }: { setup: Setup }): VNode {
  const [location, setLocation] = useState<string | undefined>(setup.repositories[0]);
  const [isGuided] = useState(location === undefined);
  const [[isOld, setOld], { refresh }, heading] = [
    useState(false),
    useShared(),
    useRef<HTMLHeadingElement>(null),
  ];
  const goOn = (location: string, isNew: boolean): void => {
    setLocation(location);
    setOld(!isNew);
    // The button that had the focus goes with its step.
    heading.current!.focus();
    refresh();
  };
  // Other screens appear once there is a config file, and one of them would then open in place of this.
  useEffect(() => globalThis.location.replace(linkTo("setup")), []);
  return (
    <div class="setup stack">
      <header class="no-print">
        <h1 ref={heading} tabIndex={-1}>Set up your first backup</h1>
        <p class="muted">firn stores a folder somewhere safe, encrypted, and keeps its earlier versions.</p>
      </header>
      {location === undefined
        ? <RepositorySteps suggestion={setup.suggestedRepository} last="Folder" onDone={goOn} />
        : (
          <>
            {isGuided && <Steps at={3} last="Folder" />}
            {isOld && (
              <Banner
                tone="info"
                title="Are you here to get files back?"
                action={<a class="button" href={linkTo("browse")}>Browse</a>}
              >
                You can restore from this repository now, and set up a backup later.
              </Banner>
            )}
            <BackupForm setup={{ ...setup, repositories: [...new Set([location, ...setup.repositories])] }} />
          </>
        )}
    </div>
  );
}

function Backups({ setup }: { setup: Setup }): VNode {
  const { path, backups, repositories } = setup;
  const [sheetOf, setSheetOf] = useState<string>();
  const isScheduled = backups.some(({ schedule, groups }) => schedule || groups.length > 0);
  return (
    <div class="setup stack">
      <header class="row spread no-print">
        <h1>Set up</h1>
        <a class="button primary" href={linkTo("setup", { add: "backup" })}>
          <Icon name="plus" />Add a backup
        </a>
      </header>
      {isScheduled && !setup.isScheduling && <SchedulerNotice />}
      <section class="card flush no-print" aria-label="Backups">
        {backups.map(({ name, source, repository, schedule, groups }) => (
          <a key={name} class="setup-row" href={linkTo("setup", { backup: name })}>
            <Icon name="folder" />
            <div class="grow">
              <strong>{name}</strong>
              <small>{source}{repository && ` → ${repository}`}</small>
              <small>
                {!schedule?.archive && groups.length > 0
                  ? `With the group ${groups.join(", ")}`
                  : describeSchedule(schedule?.archive)}
              </small>
            </div>
            <Icon name="right" />
          </a>
        ))}
      </section>
      {repositories.length > 0 && <h2 class="no-print">Repositories</h2>}
      {repositories.length > 0 && (
        <section class="card flush no-print" aria-label="Repositories">
          {repositories.map((location) => (
            <div key={location} class="setup-row">
              <Icon name="store" />
              <span class="grow">{location}</span>
              <button type="button" onClick={() => setSheetOf(location)}>Recovery sheet</button>
            </div>
          ))}
        </section>
      )}
      <small class="no-print">
        These settings are in {path}. You can also edit that file while firn runs.
      </small>
      {sheetOf && <SheetDialog repository={sheetOf} onClose={() => setSheetOf(undefined)} />}
    </div>
  );
}

export function SetupScreen({ params: { backup, add } }: { params: Params }): VNode {
  const loading = useGet("setup", {}, `${useShared().version} ${backup} ${add}`);
  return (
    <Loaded from={loading}>
      {(setup) => {
        if (setup.backups.length === 0 && backup === undefined) return <FirstBackup setup={setup} />;
        if (backup === undefined && add === undefined) return <Backups setup={setup} />;
        return (
          <div class="setup stack">
            <h1 class="no-print">{backup ?? "Add a backup"}</h1>
            <BackupForm key={backup} name={backup} setup={setup} onCancel={() => goTo("setup")} />
          </div>
        );
      }}
    </Loaded>
  );
}
