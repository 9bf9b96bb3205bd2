import { expect, test } from "vitest";
import type { ImageConfig } from "../../../src/images/image-store.ts";
import type { Container, Pod } from "../../../src/kube/api/types.ts";
import { imageLaunch, imageNameOf, usualPath } from "../../../src/pods/client/runtimes/image-launch.ts";
import type { ResolvedContainer } from "../../../src/sdk/provider.ts";

function launch(config: ImageConfig, given: Partial<Container> = {}) {
  const container = { name: "c", ...given };
  const pod = { metadata: { name: "p", namespace: "n", uid: "u" }, spec: { containers: [container] } } as Pod;
  const resolved = { env: [], volumeMounts: [], ...given } as ResolvedContainer;
  return imageLaunch(pod, container, resolved, {
    content: { rootfs: "/r" },
    imageID: "id",
    config: { Cmd: ["sh"], ...config },
  });
}

test.for([
  [{}, ["entry", "cmd"]],
  [{ args: ["arg"] }, ["entry", "arg"]],
  [{ command: ["own"] }, ["own"]],
  [{ command: ["own"], args: ["arg"] }, ["own", "arg"]],
  [{ command: [], args: [] }, ["entry", "cmd"]],
  [{ args: [""] }, ["entry", ""]],
] as [Partial<Container>, string[]][])("%j runs %j", ([container, argv]) => {
  expect(launch({ Entrypoint: ["entry"], Cmd: ["cmd"] }, container).argv).toEqual(argv);
});

test("an ENTRYPOINT of one empty word is none, and something must be left to run", () => {
  expect(launch({ Entrypoint: [""] }).argv).toEqual(["sh"]);
  expect(() => launch({ Cmd: undefined })).toThrow(
    expect.objectContaining({ reason: "CreateContainerError", message: "no command specified" }),
  );
});

test("the pod's variables beat the image's, which beat the defaults", () => {
  const envOf = (...given: Parameters<typeof launch>) =>
    launch(...given).env.map(({ name, value }) => `${name}=${value}`);
  expect(envOf({})).toEqual([`PATH=${usualPath}`, "HOSTNAME=p"]);
  const Env = ["PATH=/bin", "A=image", "B=x=$(A)", "valueless"];
  expect(envOf({ Env }, { env: [{ name: "A", value: "" }] })).toEqual(["PATH=/bin", "HOSTNAME=p", "A=", "B=x=$(A)"]);
});

test("the working folder is the pod's, the image's or the root", () => {
  const launches = [
    launch({ WorkingDir: "/image" }, { workingDir: "/pod" }),
    launch({ WorkingDir: "image" }),
    launch({}),
  ];
  expect(launches.map(({ workingDir }) => workingDir)).toEqual(["/pod", "/image", "/"]);
});

test("the image's user counts for runAsNonRoot, unless the pod names one", () => {
  const securityContext = { runAsNonRoot: true };
  expect(launch({ User: "7:8" }, { securityContext }).sandbox).toMatchObject({ user: "7:8", runAsUser: undefined });
  expect(() => launch({}, { securityContext })).toThrow("image will run as root");
  expect(() => launch({ User: "www" }, { securityContext })).toThrow("non-numeric user (www)");
  expect(launch({ User: "0" }, { securityContext: { ...securityContext, runAsUser: 9 } }).sandbox?.runAsUser).toBe(9);
});

test.for([
  ["SIGQUIT", "SIGQUIT"],
  ["usr1", "SIGUSR1"],
  ["2", "SIGINT"],
  ["SIGRTMIN+3", 37],
  ["rtmax-1", 63],
  ["37", 37],
  ["SIGRTMAX+1", undefined],
  ["SIGRTMIN-1", undefined],
  ["0", undefined],
  ["constructor", undefined],
  [undefined, undefined],
] as const)("the stop signal %s is %s", ([StopSignal, signal]) => {
  expect(launch({ StopSignal }).stopSignal).toBe(signal);
});

test("interLink's image-root may be a folder or a scheme, but no other registry", () => {
  const nameOf = (root: string, image: string) =>
    imageNameOf({ metadata: { annotations: { "slurm-job.vk.io/image-root": root } } } as never, { name: "c", image });
  expect([nameOf("/sw", "a.sif"), nameOf("/sw/", "/b.sif"), nameOf("oras://", "r.example/a")]).toEqual([
    "/sw/a.sif",
    "/b.sif",
    "oras://r.example/a",
  ]);
  expect(() => nameOf("docker://other.example/", "r.example/a")).toThrow("must be an absolute path");
});
