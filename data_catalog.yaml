# Datasets, models and recipes for `curate run` and `curate serve`. See docs/catalog.md.
# Relative paths start at this file's folder. Point them at your own copies, in any container.

datasets:
  dcface:
    path: data/dcface
    description: DCFace, as its RecordIO zip or FRCSyn's folders.
  gandiffface:
    path: data/gandiffface
    description: GANDiffFace, in Ethnicity_Gender folders. It is aligned as it is read.
  digiface:
    path: data/digiface
    description: A folder with DigiFace-1M's eight zips.
  idiff-face:
    path: data/idiff-face
  generated:
    path: data/generated
    description: Your own generator's output.
  source-faces:
    path: data/source-faces
    description: Candidate faces to start a generator from, a folder for each identity.

references:
  casia-webface:
    path: data/casia-webface
    description: CASIA-WebFace, as InsightFace's pack, folders or Parquet.

models:
  casia-only:
    path: casia-ir50
    description: Trained on CASIA-WebFace alone, the only real data that FRCSyn allows.

recipes:
  demo:
    description: Drawn faces with planted faults. Needs no data and no download.
    drawn: true

  dcface:
    description: DCFace alone, cleaned and de-overlapped.
    sources: [dcface]
    references: [casia-webface]
    # schedule: {cron: "0 2 * * *", timezone: Europe/Madrid}
    # gates: {min_identities: 5000, max_overlap: 0.2, max_unreadable: 0.01}

  # FRCSyn's three tracks.
  frcsyn-500k: &frcsyn
    description: At most 500,000 synthetic images.
    sources: [dcface, gandiffface, digiface]
    references: [casia-webface]
    settings: {model: casia-only, budget: 500000}
  frcsyn-unlimited:
    <<: *frcsyn
    description: Every clean synthetic image.
    settings: {model: casia-only, budget: 100000000}
  frcsyn-500k-plus-casia:
    <<: *frcsyn
    description: 500,000 synthetic images, to be exported with CASIA-WebFace appended.

  # How the challenge's teams chose their images, under this pipeline's promises.
  ctai:
    <<: *frcsyn
    description: Most identities, with a second round on a model fine-tuned on the first.
    refine: {pairs: data/casia-webface/lfw.bin}
  cbsr-samsung:
    description: DCFace without CASIA's people, and identities held out for validation sets.
    sources: [dcface]
    references: [casia-webface]
    settings: {model: casia-only, neighbour_threshold: 0.3, holdout: 500}
  inesc-igd:
    description: Three sets merged into at most 7,000 balanced identities.
    sources: [dcface, gandiffface, idiff-face]
    references: [casia-webface]
    settings: {model: casia-only, balance: identities, min_images: 40, max_identities: 7000}
  srcn-aivl:
    description: 400,000 balanced images. shortfall.parquet says which groups to generate more of.
    sources: [dcface]
    references: [casia-webface]
    settings: {model: casia-only, balance: images, budget: 400000}
  admis:
    description: Identities unique at 0.3, each with its central image five more times.
    sources: [generated]
    references: [casia-webface]
    settings: {model: casia-only, identity_threshold: 0.3, repeat_central: 5}
  id-rnd:
    description: 50,000 identities of 10 images, chosen evenly over k-means clusters.
    sources: [generated]
    references: [casia-webface]
    settings: {model: casia-only, min_images: 10, max_images: 10, choose: coverage}

  # The multiracial study.
  multiracial-source-faces:
    description: One frontal, evenly lit, uncovered face for each identity, to generate from.
    sources: [source-faces]
    references: [casia-webface]
    settings: {quality: strict, min_images: 1, max_images: 1}
  multiracial:
    description: 2,500 identities of 50 images in each of four groups.
    sources: [generated]
    references: [casia-webface]
    settings: {balance: identities, min_images: 50, max_images: 50, budget: 500000}
