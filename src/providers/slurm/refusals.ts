/** What sbatch's words mean when it names no job. The texts are those of Slurm's `slurm_errno.c`, from 22.05 to 26.05. */

const anyOf = (...patterns: string[]): RegExp => new RegExp(patterns.join("|"), "i");

/** The request may have arrived although no answer did. */
const unanswered = anyOf(
  "unable to contact|can't find an address|communication|message (send|receive)|unexpected message|timed out",
  "socket error|sack sock|sack_socket|zero bytes|file descriptor|would block|insane message|header lengths",
  "connection (reset|refused|rejected|forced)|broken pipe|no route to host|is unreachable|not connected",
  "authentication|munge|unpack credential|incompatible versions|protocol version",
);

/** Slurm said no, and may say yes later. */
const passing = anyOf(
  // A limit on the number of jobs or of requests.
  String.raw`Submit\w*(Limit|Per[A-Z])|MaxJobCount|rate limit|max powered`,
  // What the job needs is closed or taken.
  "partition not available|not available now|partition in down state|node not available|maintenance reservation",
  "nodes are busy|ports are in use|reservation (is in use|not usable now)|currently unavailable|waiting for burst",
  "no eligible clusters|locked by another sibling|is still running",
  // Slurm, its disk or its database is out of order.
  "standby|submissions disabled|presently disabled|i/o error writing|generating job credential|internal error",
  "configuration source|talking to the database|persistent connection|unable to connect to database",
  "unable to resolve|cannot allocate memory|too many open files",
  // The words of older releases, of the system, and of a site's own filter.
  "temporarily|try again",
);

/** sbatch says this when it begins to try again by itself, whatever the end of that is. */
const retrying = /^.*(sleeping and retrying|disabled, retrying).*$/gm;

export function meaningOf(stderr: string): "unanswered" | "passing" | "final" {
  // Slurm's verdict is an answer, whatever a site's filter or an earlier try has printed before it.
  const verdict = /Batch job submission failed: (.*)/.exec(stderr)?.[1];
  if (unanswered.test(verdict ?? stderr)) return "unanswered";
  return passing.test(stderr.replace(retrying, "")) ? "passing" : "final";
}
