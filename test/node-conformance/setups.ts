// The kinds of node that are tested, and the tests that each is known to fail.

export interface Setup {
  provider: "local" | "slurm";
  subordinateIds: boolean;
  /** A part of one test's name, and why that test fails. */
  failures: Record<string, string>;
}

const noNodePorts = "It calls a node port, and the pod network has none.";
const noRoute = "It calls a pod's address from the host's network, where an ordinary user can add no route.";
const everywhere = {
  "should function for node-pod communication: http": noRoute,
  "should function for node-pod communication: udp": noRoute,
  "should be able to create a functioning NodePort service": noNodePorts,
  "should be able to change the type from ExternalName to NodePort": noNodePorts,
  "should have session affinity work for NodePort service": noNodePorts,
  "should be able to switch session affinity for NodePort service": noNodePorts,
  "should have Endpoints and EndpointSlices pointing to API Server":
    "The API server listens on loopback, which no endpoint may name, so the Service `kubernetes` has none.",
  "should enable privileged commands": "It adds a network link, which an ordinary user may not do.",
};

const keepsItsUser = "With one identity, a set-user-ID program keeps its caller's user.";
const withOneIdentity = {
  ...everywhere,
  "should allow privilege escalation when not explicitly set and uid != 0": keepsItsUser,
  "should allow privilege escalation when true": keepsItsUser,
};

const secondGeneration = "farlet lengthens the pod's tolerations for `outageTolerance`, so its generation is 2, not 1.";
const onSlurm = {
  ...withOneIdentity,
  "will start an ephemeral container in an existing pod": secondGeneration,
  "should update the ephemeral containers in an existing pod": secondGeneration,
};

const setups: Record<string, Setup> = {
  local: { provider: "local", subordinateIds: true, failures: everywhere },
  "local-one-identity": { provider: "local", subordinateIds: false, failures: withOneIdentity },
  // Most accounts at HPC sites have no subordinate ids.
  slurm: { provider: "slurm", subordinateIds: false, failures: onSlurm },
};

export function chosenSetup(env: NodeJS.ProcessEnv) {
  const name = env.SETUP || "local";
  if (!Object.hasOwn(setups, name))
    throw new Error(`SETUP is ${name}, and must be one of ${Object.keys(setups).join(", ")}`);
  return { name, ...setups[name] };
}
