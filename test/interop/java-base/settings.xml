<!-- SOFAArk's POMs name a repository of snapshots, which Maven would ask first, and nothing here needs. -->
<settings>
  <mirrors>
    <mirror>
      <id>no-snapshots</id>
      <mirrorOf>maven-snapshot</mirrorOf>
      <url>http://127.0.0.1/</url>
      <blocked>true</blocked>
    </mirror>
  </mirrors>
</settings>
