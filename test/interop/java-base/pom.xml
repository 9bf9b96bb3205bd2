<!-- A Koupleless base and a module for it, built by ../java-base.test.ts. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>farlet.test</groupId>
  <artifactId>java-base</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <modules>
    <module>base</module>
    <module>module</module>
  </modules>

  <properties>
    <runtime.version>2.1.6</runtime.version>
    <boot.version>3.2.1</boot.version>
    <maven.compiler.source>17</maven.compiler.source>
    <maven.compiler.target>17</maven.compiler.target>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>org.springframework.boot</groupId>
        <artifactId>spring-boot-dependencies</artifactId>
        <version>${boot.version}</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
    </dependencies>
  </dependencyManagement>
</project>
