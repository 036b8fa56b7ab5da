import type { PipelinePolicy } from '@azure/core-rest-pipeline';

/** An SDK asks for its newest version, which regions and sovereign clouds get months later. By provider, in lower case. */
const API_VERSIONS: Record<string, string> = {
  'microsoft.authorization/locks': '2020-05-01',
  'microsoft.authorization': '2022-04-01',
  'microsoft.containerservice': '2025-07-01',
  'microsoft.managedidentity': '2023-01-31',
  'microsoft.network': '2025-05-01',
  'microsoft.resources': '2024-11-01',
};

/** For a request that no SDK function makes. The policy below puts the version in. */
export const PINNED_VERSION = { queryParameters: { 'api-version': 'pinned' } };

/** Keeps an update of the SDKs from changing what Azure is asked for. */
export const pinApiVersions: PipelinePolicy = {
  name: 'pinApiVersions',
  sendRequest: (request, next) => {
    const version = apiVersionOf(new URL(request.url).pathname);
    if (version) request.url = request.url.replace(/([?&]api(?:-|%2D)version=)[^&]*/i, `$1${version}`);
    return next(request);
  },
};

/** The last provider in a path answers: a lock's path holds that of its IP. */
function apiVersionOf(path: string): string | undefined {
  const [, provider = 'microsoft.resources', type] =
    /^.*\/providers\/(microsoft\.\w+)\/+([^/]+)/.exec(path.toLowerCase()) ?? [];
  return API_VERSIONS[`${provider}/${type}`] ?? API_VERSIONS[provider];
}
