import { classNamed, type AzureConfig } from '../../api/config.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import type { Store } from '../../kube/store.ts';
import type { Group } from './group.ts';
import { recordedLocation } from './ids.ts';
import type { Subscription } from './subscription.ts';
import { Survey } from './survey.ts';

/** A survey of each class's group, and of any other group for as long as a reservation is in it. */
export class Surveys {
  readonly #subscription: Subscription;
  readonly #config: AzureConfig;
  readonly #classGroups: Set<Group>;
  readonly #surveys = new Map<Group, Survey>();

  constructor(subscription: Subscription, config: AzureConfig) {
    this.#subscription = subscription;
    this.#config = config;
    this.#classGroups = new Set(
      Object.values(config.classes).map(({ resourceGroup }) => subscription.group(resourceGroup)),
    );
    this.#classGroups.forEach((group) => this.#surveyOf(group));
  }

  get groups(): Group[] {
    return [...this.#surveys.keys()];
  }

  /** Keeps each reservation with its group's survey as it changes, so that no tick has to go through them all. */
  follow(reservations: Store<ReservedIP>, until: AbortSignal): void {
    const note = (before: ReservedIP | undefined, after: ReservedIP | undefined): void => {
      if (before) this.#surveyFor(before)?.remove(before);
      if (after) this.#surveyFor(after)?.add(after);
    };
    reservations.all().forEach((reservation) => note(undefined, reservation));
    reservations.onChange(note, until);
  }

  /** Calls `onLooked` with a group's reservations once it has been listed. */
  runThoseDue(isLeading: boolean, onLooked: (reservations: ReservedIP[]) => void): void {
    for (const [group, survey] of this.#surveys) {
      if (survey.isEmpty && !this.#classGroups.has(group)) this.#surveys.delete(group);
      // Not awaited, so that a slow group delays no other.
      else void survey.runIfDue(isLeading).then((looked) => looked && onLooked(survey.reservations));
    }
  }

  #surveyFor(reservation: ReservedIP): Survey | undefined {
    const name =
      recordedLocation(reservation)?.group ??
      classNamed(this.#config.classes, reservation.spec.className)?.resourceGroup;
    return name === undefined ? undefined : this.#surveyOf(this.#subscription.group(name));
  }

  #surveyOf(group: Group): Survey {
    const survey =
      this.#surveys.get(group) ?? new Survey(group, this.#config, this.#subscription.place.nodeResourceGroup);
    this.#surveys.set(group, survey);
    return survey;
  }
}
