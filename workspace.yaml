load_from:
  - python_module:
      module_name: behaviour_assets.orchestration.definitions
      location_name: behaviour_assets
