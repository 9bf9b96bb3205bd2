// A module for `farlet base`, which `farlet dev` runs. Each export is optional.
let greeting;

export function start({ name }) {
  greeting = `${process.env.GREETING ?? "Hello"} from module ${name}, version 1`;
  console.log("version 1 started");
}

export function handle(request, response) {
  console.log(request.method, request.url);
  response.end(`${greeting}\n`);
}

export function stop() {
  console.log("version 1 stopped");
}
