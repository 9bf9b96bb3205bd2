// Which of Kubernetes's tests are run. Each group has a score of its own.

export const groups = {
  node: /\[NodeConformance]/,
  network: /^\[sig-network] (DNS|Services|EndpointSlice|EndpointSliceMirroring|HostPort) .*\[Conformance]/,
};

/** Undefined for a test that is not run. */
export const groupOf = (name: string) => Object.entries(groups).find(([, tests]) => tests.test(name))?.[0];
