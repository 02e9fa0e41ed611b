# Deployments for teams with a Prefect work pool; `curate serve` needs none of this.
# Copy the entry for each recipe, then run `prefect deploy --all`. See docs/scheduling.md.
name: face-curation

# Workers need face-curation installed. They start in the folder of data_catalog.yaml.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $CURATION_FOLDER }}"

definitions:
  recipe: &recipe
    entrypoint: curation.flows.recipe.curate_recipe
    concurrency_limit: 1
    work_pool:
      name: face-curation
      job_variables:
        # A worker imports Prefect before face-curation can switch these off.
        env:
          DO_NOT_TRACK: "1"
          PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
          PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"

deployments:
  - <<: *recipe
    name: demo
    parameters: {recipe: demo}

  - <<: *recipe
    name: dcface
    parameters: {recipe: dcface}
    schedules:
      - {cron: "0 2 * * *", timezone: UTC, active: false}
