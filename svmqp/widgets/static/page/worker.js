// Answer each scene from the page with the same scene, solved. Every request gets an answer, as it does from Python.

import { resultOf } from "../solver/outcome.js";

self.addEventListener("message", ({ data: scene }) => {
  try {
    self.postMessage({ ...scene, result: resultOf(scene) });
  } catch (error) {
    self.postMessage({ ...scene, result: { ...scene.blank, messages: [`The solve stopped with ${error}`] } });
  }
});
