// A second version of module.js, to swap in with `kubectl set image`.
let greeting;

export function start({ name }) {
  greeting = `${process.env.GREETING ?? "Hello"} from module ${name}, version 2`;
  console.log("version 2 started");
}

export function handle(request, response) {
  console.log(request.method, request.url);
  response.end(`${greeting}\n`);
}

export function stop() {
  console.log("version 2 stopped");
}
