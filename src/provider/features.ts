export type Feature = string;
