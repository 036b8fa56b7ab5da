/**
 * Runs doctor on a cluster. `found` has a line for each fault and hint, apart from the one about AKS's own outbound
 * address, which every cluster has by default. `results` has that too.
 */
export async function doctorOn(cluster, args = [], env = {}) {
  const { stdout, stderr, status } = await cluster.sandbox.cli(['doctor', ...args, '-o', 'json'], {
    cluster,
    env,
    allowFailure: true,
  });
  expect(stderr).toBe('');
  const { subjects, notChecked } = JSON.parse(stdout);
  const results = subjects.flatMap((subject) => subject.results);
  const problems = results.filter((result) => result.status !== 'ok' && result.reason !== 'OutboundAtRisk');
  return { status, stdout, results, problems, notChecked, found: problems.map((it) => `${it.status} ${it.reason}`) };
}

/** The environment of someone who has a kubeconfig and no login to Azure. */
export function withoutAzureLogin({ directory }) {
  return { AZURE_CLIENT_ID: '', PATH: directory };
}
