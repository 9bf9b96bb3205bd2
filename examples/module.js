// A module for `farlet base`. Each export is optional.
let greeting;

export function start({ name, version }) {
  greeting = `${process.env.GREETING ?? "Hello"} from ${name} ${version}`;
  console.log("started");
}

export function handle(request, response) {
  console.log(request.method, request.url);
  response.end(`${greeting}\n`);
}

export function stop() {
  console.log("stopped");
}
