import { frontendCountOf, PromptSchedule } from '../../../../src/azure/service/prompter.ts';
import { loadBalancer, reservedIP } from '../../../support/manifests.js';

let now, frontends, schedule;
beforeEach(() => {
  now = 0;
  frontends = 1;
  schedule = new PromptSchedule({ now: () => now }, () => frontends);
});

/** Reports on the one Service of a reservation. With no prompt, it has attached. */
function report(name, prompt, className = 'default') {
  const finding = { severity: prompt ? 'wait' : 'good' };
  schedule.update(reservedIP('ns', name, { className }), [{ service: loadBalancer('ns', name), finding, prompt }]);
}

/** Gives `name@second` for each prompt. */
function promptsDuring(seconds) {
  const prompts = [];
  for (const end = now + seconds * 1000; now < end; now += 1000) {
    prompts.push(...schedule.takeDue().map((key) => `${key.slice('ns/'.length)}@${now / 1000}`));
  }
  return prompts;
}

test('on a small cluster, one Service is prompted every 10 s, and the classes take turns', () => {
  report('a', 'backingOff');
  report('b', 'backingOff');
  report('c', 'backingOff', 'other');
  expect(promptsDuring(45)).toEqual(['a@10', 'c@20', 'a@30', 'c@40']);
});

test.each([
  [7, 1],
  [7, 20],
  [12, 3],
  [40, 1],
  [82, 5],
  [300, 2],
])(
  'with %i frontends and %i classes, refused prompts cost at most 2.5 reads a second, and all get turns',
  (count, classes) => {
    frontends = count;
    for (let index = 0; index < classes; index++) report(`s${index}`, 'backingOff', `class-${index}`);
    const prompts = promptsDuring(3600).map((prompt) => prompt.split('@'));
    const readsPerSecond = (prompts.length * (3 * frontends + 2)) / 3600;
    expect(readsPerSecond).toBeLessThanOrEqual(2.5);
    expect(readsPerSecond).toBeGreaterThan(2);
    expect(new Set(prompts.slice(-classes).map(([name]) => name)).size).toBe(classes);
  },
);

test('prompts go on after the clock is set back', () => {
  report('a', 'backingOff');
  now = -3_600_000;
  expect(promptsDuring(15)).toEqual(['a@-3600', 'a@-3590']);
});

test('sharers count as one frontend, and outbound traffic as another', () => {
  const showing = (ip) => ({ ...loadBalancer('ns', 'any'), status: { loadBalancer: { ingress: [{ ip }] } } });
  const services = [showing('198.18.0.1'), showing('198.18.0.1'), showing('198.18.0.2'), loadBalancer('ns', 'pending')];
  expect(frontendCountOf(services)).toBe(3);
});

test('when one that was refused attaches, all the others of its class follow, each only once', () => {
  for (const name of ['a', 'b', 'c', 'd']) report(name, 'backingOff');
  report('e', 'backingOff', 'other');
  report('a');
  expect(promptsDuring(1)).toEqual(['b@0', 'c@0', 'd@0']);
  report('b');
  expect(promptsDuring(20)).toEqual(['c@11']);
});

test('a Service that is known to wait for the grant is the probe, ahead of one that is just slow', () => {
  report('a', 'ifSlow');
  report('b', 'backingOff');
  expect(promptsDuring(20)).toEqual(['b@10']);
});

test('Services that attach in their turn cause no prompt', () => {
  for (const name of ['a', 'b']) report(name, 'ifSlow');
  report('a');
  expect(promptsDuring(5)).toEqual([]);
  report('b');
  expect(promptsDuring(300)).toEqual([]);
});

test('a Service that is losing traffic is prompted at once, and only once', () => {
  report('a', 'now');
  expect(promptsDuring(1)).toEqual(['a@0']);
  report('a', 'now');
  expect(promptsDuring(9)).toEqual([]);
});

test("a deleted reservation's Service is prompted no more", () => {
  report('a', 'backingOff');
  schedule.forget('ns/a');
  expect(promptsDuring(100)).toEqual([]);
});
