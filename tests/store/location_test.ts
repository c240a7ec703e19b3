// Only parsing: nothing here opens a connection.
import assert from "node:assert/strict";
import { join } from "node:path";
import { cloudOf, findAccount } from "../../src/store/azure/account.ts";
import { credentialPaths, parseLocation } from "../../src/store/open_store.ts";

const account = (location: string, env: Record<string, string>, auth?: string) =>
  findAccount(parseLocation(location), { env, auth });

Deno.test("each spelling of a location has one canonical form, without its SAS", () => {
  const spellings = {
    "azure://acme/backups": "azure://acme/backups",
    " AZURE://Acme/backups//my host/\r\n": "azure://acme/backups/my%20host",
    "https://acme.blob.core.windows.net/backups/?sv=1&sig=secret":
      "https://acme.blob.core.windows.net/backups",
    "https://acme.dfs.core.windows.net/backups/a": "https://acme.blob.core.windows.net/backups/a",
    "http://127.0.0.1:10000/acme/backups": "http://127.0.0.1:10000/acme/backups",
  };
  for (const [text, display] of Object.entries(spellings)) {
    assert.partialDeepStrictEqual(parseLocation(text), { display, account: "acme", container: "backups" });
  }
  for (const path of ["backups", "./azure:old", "C:\\backups", "/mnt/a b"]) {
    assert.deepEqual(parseLocation(path), { kind: "directory", path });
  }
});

Deno.test("a mistyped location is refused with its cause, never taken for a folder, and never repeated", () => {
  const causes = {
    "": /empty/,
    "azure:acme/backups": /mistyped URL/,
    "azure:/acme/backups": /mistyped URL/,
    "acme.blob.core.windows.net/backups": /mistyped URL/,
    "gs://bucket/backups": /not supported/,
    "s3:s3.amazonaws.com/bucket": /mistyped URL/,
    "s3://": /no bucket/,
    "s3://nas:9000/bucket": /start with the bucket/,
    "s3://id:secret@bucket": /malformed/,
    "s3://bucket/a%2F..%2Fb": /only dots/,
    "s3://bucket?key=secret": /only "endpoint/,
    "s3://bucket?endpoint=https://id:secret@nas": /no key in it/,
    "azure://acme": /no container/,
    "azure://acme/Backups": /lower-case/,
    "azure://a_b/backups": /account's name/,
    "azure://acme/backups/a.": /prefix/,
    "http://acme.blob.core.windows.net/backups?sig=secret": /https/,
    "https://acme.blob.core.windows.net/backups&sig=secret": /must follow/,
    "https://acme.blob.core.windows.net/backups?sv=secret": /not a whole SAS/,
    "https://me:secret@acme.blob.core.windows.net/backups": /malformed/,
    "https://[/backups?sig=secret": /malformed/,
    "AccountName=acme;AccountKey=secret": /credential/,
  };
  for (const [text, message] of Object.entries(causes)) {
    assert.throws(() => parseLocation(text), { code: "bad-location", message }, text);
    assert.throws(() => parseLocation(text), (error) => !error.message.includes("secret"));
  }
});

Deno.test("the sign-in method follows from the environment, unless --auth names one", () => {
  const github = { ACTIONS_ID_TOKEN_REQUEST_URL: "x", AZURE_CLIENT_ID: "x" };
  const cases = [
    [{ AZURE_STORAGE_KEY: "a2V5", AZURE_STORAGE_SAS_TOKEN: "sig=x", ...github }, "key"],
    [{ AZURE_STORAGE_KEY: "", AZURE_STORAGE_SAS_TOKEN: "sig=x" }, "sas"],
    [{ AZURE_STORAGE_CONNECTION_STRING: "AccountName=acme;SharedAccessSignature=sv=1&sig=x" }, "sas"],
    [{ AZURE_CLIENT_SECRET: "x", ...github }, "service-principal"],
    [github, "github-oidc"],
    [{ IDENTITY_ENDPOINT: "x", IDENTITY_HEADER: "x", AZURE_CLIENT_ID: "x" }, "cli"],
  ];
  for (const [env, method] of cases) {
    assert.equal(account("azure://acme/backups", env).credential.method, method);
  }
  assert.equal(account("azure://acme/backups", cases[0][0], "sas").credential.method, "sas");
  const other = { AZURE_STORAGE_CONNECTION_STRING: "AccountName=other;AccountKey=a2V5" };
  assert.equal(account("azure://acme/backups", other, "cli").endpoint, "https://acme.blob.core.windows.net");
  assert.throws(() => account("azure://acme/backups", other), { message: /for the account other/ });
});

Deno.test("credentials work as they are pasted, and broken ones are not repeated", () => {
  const credential = (env: Record<string, string>) => account("azure://acme/backups", env).credential;
  assert.equal(credential({ AZURE_STORAGE_KEY: '"a2V5=="\r\n' }).key, "a2V5==");
  assert.equal(
    credential({ AZURE_STORAGE_CONNECTION_STRING: "accountname=Acme; accountkey=a2V5==;" }).key,
    "a2V5==",
  );
  for (
    const token of ["sv=1&sig=a%2Bb", "?sv=1&sig=a+b", "https://acme.blob.core.windows.net/c?sv=1&sig=a%2Bb"]
  ) {
    assert.equal(credential({ AZURE_STORAGE_SAS_TOKEN: token }).sas, "sv=1&sig=a%2Bb");
  }
  for (const name of ["AZURE_STORAGE_KEY", "AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_CONNECTION_STRING"]) {
    assert.throws(() => credential({ [name]: "sv=secret!" }), { message: /^(?!.*secret).*Copy it again/ });
  }
});

Deno.test("a sovereign cloud follows from the URL or the connection string, for storage and for sign-in", () => {
  const china = account("https://acme.blob.core.chinacloudapi.cn/backups", {});
  assert.deepEqual([china.name, china.endpoint], ["acme", "https://acme.blob.core.chinacloudapi.cn"]);
  assert.deepEqual(cloudOf(china.endpoint), {
    authority: "https://login.chinacloudapi.cn",
    audience: "api://AzureADTokenExchangeChina",
  });
  const { endpoint } = account("azure://acme/backups", {
    AZURE_STORAGE_CONNECTION_STRING: "AccountName=acme;AccountKey=a2V5;EndpointSuffix=core.usgovcloudapi.net",
  });
  assert.equal(endpoint, "https://acme.blob.core.usgovcloudapi.net");
  assert.equal(cloudOf(endpoint).authority, "https://login.microsoftonline.us");
  assert.equal(cloudOf("https://acme.blob.core.windows.net").authority, "https://login.microsoftonline.com");
});

Deno.test("each kind of store names the files that its sign-in may read", () => {
  const env = {
    HOME: "/home/ann",
    AWS_CONFIG_FILE: "~/aws.ini",
    AZURE_CLIENT_CERTIFICATE_PATH: "/etc/firn.pem",
  };
  const pathsFor = (location) => credentialPaths(parseLocation(location), env);
  assert.deepEqual(pathsFor("s3://bucket"), [join(env.HOME, ".aws"), "/home/ann/aws.ini"]);
  assert.deepEqual(pathsFor("azure://acme/backups"), [join(env.HOME, ".azure"), "/etc/firn.pem"]);
  assert.deepEqual(pathsFor("/mnt/backup"), []);
});
