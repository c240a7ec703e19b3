// The steps that add a repository: where it is, its passphrase, and its recovery sheet.
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Tier } from "../../../../store/tariff.ts";
import { ApiError, type Input, post, type Result, useAction } from "../../api.ts";
import { FolderField } from "../../components/folder_field.tsx";
import { Choices, Dialog, Field, Form, type RadioChoice } from "../../components/forms.tsx";
import { Banner } from "../../components/states.tsx";

type PlaceInput = Input<"setup/test">;
type Kind = "folder" | "azure" | "s3" | "sftp";
type Answers = Record<string, string | undefined>;

const KINDS: RadioChoice<Kind>[] = [
  { value: "folder", title: "A folder", hint: "On a USB disk or a mounted share" },
  { value: "azure", title: "Azure", hint: "Blob Storage, with its Archive tier" },
  { value: "s3", title: "S3", hint: "Amazon, or a compatible service" },
  { value: "sftp", title: "SFTP", hint: "Another machine, over ssh" },
];

const TIERS: RadioChoice<Tier>[] = [
  { value: "hot", title: "Hot", hint: "Costs the most to keep. A restore starts at once." },
  { value: "cool", title: "Cool", hint: "Cheaper to keep. A restore starts at once, and has a small fee." },
  { value: "cold", title: "Cold", hint: "Cheaper still. A restore starts at once, and has a higher fee." },
  {
    value: "archive",
    title: "Archive",
    hint: "Costs the least to keep. A restore takes hours, and has a price that firn shows first.",
  },
];

interface Question {
  name: string;
  label: string;
  hint?: string;
  example?: string;
  isSecret?: boolean;
  isNeeded?: boolean;
}

const OWN_SIGN_IN = "Leave it empty to use this machine's own sign-in.";

const QUESTIONS: Record<Kind, Question[]> = {
  folder: [],
  azure: [
    {
      name: "azure",
      label: "Container",
      example: "azure://ACCOUNT/CONTAINER",
      hint: "Or paste the container's URL.",
      isNeeded: true,
    },
    {
      name: "azureSecret",
      label: "Access key, SAS token or connection string",
      hint: OWN_SIGN_IN,
      isSecret: true,
    },
  ],
  s3: [
    { name: "s3", label: "Bucket", example: "s3://BUCKET/FOLDER", isNeeded: true },
    { name: "keyId", label: "Access key ID", hint: OWN_SIGN_IN },
    { name: "key", label: "Secret access key", isSecret: true },
    { name: "region", label: "Region", example: "us-east-1" },
    {
      name: "endpoint",
      label: "Endpoint",
      example: "https://s3.example.com",
      hint: "Leave it empty for Amazon.",
    },
  ],
  sftp: [{
    name: "sftp",
    label: "Server and folder",
    example: "sftp://USER@HOST/PATH",
    hint:
      "firn signs in with the ssh keys of the user that it runs as. Connect once with ssh as that user first.",
    isNeeded: true,
  }],
};

function placeOf(kind: Kind, answers: Answers): PlaceInput {
  const typed = answers[kind]?.trim() ?? "";
  if (kind === "folder") return { repo: typed };
  const repo = typed.includes("://") ? typed : `${kind}://${typed}`;
  if (kind === "sftp") return { repo };
  const { azureSecret = "", keyId, key, region, endpoint } = answers;
  if (kind === "s3") {
    return {
      repo,
      credentials: {
        AWS_ACCESS_KEY_ID: keyId,
        AWS_SECRET_ACCESS_KEY: key,
        AWS_REGION: region,
        AWS_ENDPOINT_URL: endpoint,
      },
    };
  }
  const variable = /AccountKey=|SharedAccessSignature=|UseDevelopmentStorage=/i.test(azureSecret)
    ? "AZURE_STORAGE_CONNECTION_STRING"
    : /(^|[?&])sig=/.test(azureSecret)
    ? "AZURE_STORAGE_SAS_TOKEN"
    : "AZURE_STORAGE_KEY";
  return { repo, credentials: { [variable]: azureSecret } };
}

export function Steps({ at, last }: { at: number; last?: string }): VNode {
  return (
    <ol class="steps no-print" aria-label="Steps">
      {["Location", "Passphrase", "Recovery sheet", ...last ? [last] : []].map((title, step) => (
        <li
          key={title}
          class={step < at ? "done" : undefined}
          aria-current={step === at ? "step" : undefined}
        >
          <span>{title}</span>
        </li>
      ))}
    </ol>
  );
}

function Secret({ label, hint, value, isNeeded, isNew, onChange }: {
  label: string;
  hint?: string;
  value: string;
  isNeeded?: boolean;
  isNew?: boolean;
  onChange(value: string): void;
}): VNode {
  return (
    <Field label={label} hint={hint}>
      <input
        type="password"
        autocomplete={isNew ? "new-password" : "off"}
        required={isNeeded}
        value={value}
        onInput={(event) => onChange(event.currentTarget.value)}
      />
    </Field>
  );
}

function PassphraseStep({ place, found, onBack, onDone }: {
  place: PlaceInput;
  found: Result<"setup/test">;
  onBack(): void;
  onDone(added: Result<"setup/repository">): void;
}): VNode {
  const [[passphrase, setPassphrase], [again, setAgain]] = [useState(""), useState("")];
  const [tier, setTier] = useState<Tier>("archive");
  const action = useAction();
  const isNew = found.holds === "nothing";
  const submit = async (): Promise<void> => {
    if (isNew && passphrase !== again) throw new ApiError("bad-value", "The two passphrases differ.");
    onDone(
      await post("setup/repository", {
        ...place,
        passphrase,
        tier: isNew && found.hasTiers ? tier : undefined,
      }),
    );
  };
  return (
    <Form
      action={action}
      submit={isNew ? "Create the repository" : "Use this repository"}
      onSubmit={submit}
      cancel="Back"
      onCancel={onBack}
    >
      {found.writeProblem
        ? (
          <Banner tone="warn" title="firn can read this repository, but not write to it">
            {`You can restore from it, but backups to it would fail. ${found.writeProblem}`}
          </Banner>
        )
        : (
          <Banner tone="good" title="The connection works">
            {isNew
              ? `${found.location} is empty, so firn will create a repository there.`
              : `${found.location} already holds a repository.`}
          </Banner>
        )}
      {isNew
        ? (
          <>
            <h2>Choose a passphrase</h2>
            <p>
              It encrypts everything that firn stores. <strong>Keep a copy away from this machine:</strong>
              {" "}
              without it or the recovery sheet, nobody can restore your files.
            </p>
            <Secret
              label="Passphrase"
              hint="Five or six random words make a good one."
              isNeeded
              isNew
              value={passphrase}
              onChange={setPassphrase}
            />
            <Secret label="The same again" isNeeded isNew value={again} onChange={setAgain} />
            {found.hasTiers && (
              <Choices<Tier> label="Storage tier" choices={TIERS} value={tier} onChange={setTier} />
            )}
          </>
        )
        : found.needsPassphrase
        ? <Secret label="Its passphrase" isNeeded value={passphrase} onChange={setPassphrase} />
        : (
          <Banner tone="warn">
            It has no passphrase: whoever can read the location can read your files.
          </Banner>
        )}
      {(isNew || found.needsPassphrase) && (
        <small>firn saves it in a private file on this machine, so that backups can run by themselves.</small>
      )}
    </Form>
  );
}

function Sheet({ sheet, onDone }: { sheet: string; onDone(): void }): VNode {
  return (
    <div class="stack">
      <p class="no-print">
        This sheet opens the repository if the passphrase is lost. Print it, and keep it away from this
        machine.
      </p>
      <pre class="sheet" tabIndex={0} aria-label="Recovery sheet">{sheet}</pre>
      <div class="row end no-print">
        <button type="button" onClick={() => print()}>Print</button>
        <button type="button" class="primary" onClick={onDone}>I have put it somewhere safe</button>
      </div>
    </div>
  );
}

export function SheetDialog({ repository, onClose }: { repository: string; onClose(): void }): VNode {
  const [[passphrase, setPassphrase], [sheet, setSheet]] = [useState(""), useState<string>()];
  const action = useAction();
  const submit = async (): Promise<void> =>
    setSheet((await post("setup/sheet", { repository, passphrase })).sheet);
  return (
    <Dialog title="Recovery sheet" isWide={sheet !== undefined} onClose={onClose}>
      {sheet
        ? <Sheet sheet={sheet} onDone={onClose} />
        : (
          <Form action={action} submit="Show the sheet" onSubmit={submit} onCancel={onClose}>
            <Secret
              label="Passphrase"
              hint="The sheet opens the repository, so firn asks for its passphrase first."
              value={passphrase}
              onChange={setPassphrase}
            />
          </Form>
        )}
    </Dialog>
  );
}

/** `last` names the step that follows, if any. */
export function RepositorySteps({ suggestion, last, onCancel, onDone }: {
  suggestion?: string;
  last?: string;
  onCancel?(): void;
  onDone(location: string, isNew: boolean): void;
}): VNode {
  const scheme = /^(\w+):\/\//.exec(suggestion ?? "")?.[1].replace(/^https?$/, "azure") as Kind | undefined;
  const [kind, setKind] = useState<Kind>(scheme ?? "folder");
  const [answers, setAnswers] = useState<Answers>({ [kind]: suggestion });
  const [found, setFound] = useState<Result<"setup/test">>();
  const [added, setAdded] = useState<Result<"setup/repository">>();
  const [action, card] = [useAction(), useRef<HTMLElement>(null)];
  const at = added ? 2 : found ? 1 : 0;
  // The button that had the focus has gone with its step.
  useEffect(
    () => void (at > 0 && card.current!.querySelector<HTMLElement>("input, pre, .primary")?.focus()),
    [at],
  );
  const answer = (name: string) => (text: string): void => setAnswers((old) => ({ ...old, [name]: text }));
  const place = placeOf(kind, answers);
  return (
    <>
      <Steps at={at} last={last} />
      <section class="card" ref={card}>
        {added
          ? <Sheet sheet={added.sheet!} onDone={() => onDone(added.location, true)} />
          : found
          ? (
            <PassphraseStep
              place={place}
              found={found}
              onBack={() => setFound(undefined)}
              onDone={(result) => result.sheet ? setAdded(result) : onDone(result.location, false)}
            />
          )
          : (
            <Form
              action={action}
              submit="Test the connection"
              onCancel={onCancel}
              onSubmit={async () => setFound(await post("setup/test", place))}
            >
              <div class="tiles">
                <Choices<Kind>
                  label="Where should the backups go?"
                  choices={KINDS}
                  value={kind}
                  onChange={setKind}
                />
              </div>
              {kind === "folder" && (
                <FolderField
                  label="Folder for the backups"
                  hint="Choose an empty or new folder, best on another disk. Or choose one that holds a firn repository."
                  value={answers.folder ?? ""}
                  onChange={answer("folder")}
                />
              )}
              {QUESTIONS[kind].map(({ name, label, hint, example, isSecret, isNeeded }) =>
                isSecret
                  ? (
                    <Secret
                      key={name}
                      label={label}
                      hint={hint}
                      value={answers[name] ?? ""}
                      onChange={answer(name)}
                    />
                  )
                  : (
                    <Field key={name} label={label} hint={hint}>
                      <input
                        required={isNeeded}
                        placeholder={example}
                        spellcheck={false}
                        autocapitalize="off"
                        value={answers[name] ?? ""}
                        onInput={(event) => answer(name)(event.currentTarget.value)}
                      />
                    </Field>
                  )
              )}
            </Form>
          )}
      </section>
    </>
  );
}
